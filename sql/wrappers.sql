-- What the wrappers that idem_protect writes call. Wrappers are in users' dumps, so these
-- signatures are stored format.

CREATE FUNCTION idem.scope(VARIADIC parts "any")
RETURNS text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'idem_scope';
COMMENT ON FUNCTION idem.scope IS 'For wrappers: idem_scope, where nobody can add an overload';

CREATE FUNCTION idem.enter(fn text, scope text, key text, required boolean,
    ttl interval, wait interval, VARIADIC request "any")
RETURNS bytea LANGUAGE c AS 'MODULE_PATHNAME', 'idem_enter';
COMMENT ON FUNCTION idem.enter IS 'For wrappers: claims a key; returns the stored result, or NULL to run';

CREATE FUNCTION idem.finish(scope text, key text, result anyelement)
RETURNS anyelement LANGUAGE c AS 'MODULE_PATHNAME', 'idem_finish';
COMMENT ON FUNCTION idem.finish IS 'For wrappers: stores a result and returns it';

CREATE FUNCTION idem.encode(result anyelement)
RETURNS bytea LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'idem_encode';
COMMENT ON FUNCTION idem.encode IS 'For wrappers: the stored form of one row';

CREATE FUNCTION idem.finish_rows(scope text, key text, encoded bytea[])
RETURNS bytea LANGUAGE c AS 'MODULE_PATHNAME', 'idem_finish_rows';
COMMENT ON FUNCTION idem.finish_rows IS 'For wrappers: stores encoded rows and returns the stored result';

CREATE FUNCTION idem.replay(stored bytea, example anyelement)
RETURNS anyelement LANGUAGE c AS 'MODULE_PATHNAME', 'idem_replay';
COMMENT ON FUNCTION idem.replay IS 'For wrappers: a stored result, in the type of the example';

CREATE FUNCTION idem.replay_rows(stored bytea, example anyelement)
RETURNS SETOF anyelement LANGUAGE c AS 'MODULE_PATHNAME', 'idem_replay_rows';
COMMENT ON FUNCTION idem.replay_rows IS 'For wrappers: stored rows, in the type of the example';

CREATE FUNCTION idem_replayed() RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME';
COMMENT ON FUNCTION idem_replayed IS 'Whether the last protected call of this transaction was a replay';
