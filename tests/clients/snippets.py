"""Writes the programs in the guides to files, so that they can be linted, built and run."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OUT = ROOT / "tests/clients/target"

# (page, heading, language): file
FILES = {
    ("clients", "psycopg 3", "python"): "with_psycopg.py",
    ("clients", "asyncpg", "python"): "with_asyncpg.py",
    ("clients", "SQLAlchemy", "python"): "with_sqlalchemy.py",
    ("clients", "Django", "python"): "with_django.py",
    ("clients", "node-postgres", "ts"): "with_pg.ts",
    ("clients", "Prisma", "ts"): "with_prisma.ts",
    ("clients", "JDBC", "java"): "Snippet.java",
    ("clients", "sqlx", "rust"): "sqlx/src/main.rs",
    ("recipes", "A webhook or queue consumer", "python"): "consumer.py",
    ("recipes", "A DPoP replay fence", "python"): "fence.py",
}


def blocks(page):
    """Each fenced block of a page, as ((page, heading, language), text)."""
    text = (ROOT / f"docs/{page}.md").read_text()
    heading = None
    for title, language, code in re.findall(r"^## (.*?)$|^```(\w+)\n(.*?)^```$", text, re.M | re.S):
        heading = title or heading
        if language:
            yield (page, heading, language), code


def block(page, heading, language):
    return next(code for place, code in blocks(page) if place == (page, heading, language))


def write(name, text):
    """Leaves an unchanged file alone, so that it is not built again."""
    path = OUT / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


if __name__ == "__main__":
    programs = [
        (place, code)
        for page in ("clients", "recipes")
        for place, code in blocks(page)
        if place[2] not in ("sql", "output", "text")
    ]
    assert [place for place, _ in programs] == list(FILES), "every program needs an entry in FILES"
    for place, code in programs:
        write(FILES[place], code)
    # The sqlx snippet borrows the axum example's dependencies.
    for name in ("Cargo.toml", "Cargo.lock"):
        manifest = (ROOT / "examples/axum" / name).read_text()
        write(f"sqlx/{name}", manifest.replace('name = "payments"', 'name = "payments-snippet"'))
