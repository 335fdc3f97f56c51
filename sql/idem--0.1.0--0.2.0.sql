\echo Use "ALTER EXTENSION idem UPDATE" to load this file. \quit

-- Only the library changed.
