//! Runs the manual's SQL. A page's `sql` blocks run in order in one psql session, and an `output`
//! block says what the one before it prints.

use harness::Db;
use std::fs;
use std::path::{Path, PathBuf};

const SEPARATOR: &str = "--- end of block ---";

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    (docs.chain(["README.md", "CONTRIBUTING.md", "CHANGELOG.md"].map(|name| root().join(name))))
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

/// Each block of SQL, with the output that is shown for it.
fn examples(page: &str) -> Vec<(&str, Option<&str>)> {
    let blocks: Vec<_> = page.split("```").skip(1).step_by(2).collect();
    (blocks.iter().enumerate())
        .filter_map(|(i, block)| {
            let shown = blocks.get(i + 1).and_then(|next| next.strip_prefix("output\n"));
            Some((block.strip_prefix("sql\n")?, shown))
        })
        .collect()
}

fn tidy(output: &str) -> String {
    let lines = output.lines().map(str::trim_end).filter(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn every_sql_example_runs_and_prints_what_is_shown() {
    for (path, page) in pages() {
        let examples = examples(&page);
        if examples.is_empty() {
            continue;
        }
        let db =
            if page.contains("```sql\nCREATE EXTENSION idem") { Db::empty("") } else { Db::new() };
        let script = db.cluster.data.join(format!("{}.sql", db.name));
        let blocks = examples.iter().map(|(sql, _)| format!("{sql}\n\\echo '{SEPARATOR}'\n"));
        fs::write(&script, blocks.collect::<String>()).unwrap();
        let psql = format!("psql -Xq -v VERBOSITY=terse {} <{} 2>&1", db.name, script.display());
        let printed = harness::run(db.cluster.client("/bin/sh").args(["-c", &psql]));

        let outputs: Vec<_> = printed.split(SEPARATOR).collect();
        assert_eq!(outputs.len(), examples.len() + 1, "{path:?}\n{printed}");
        for ((sql, shown), output) in examples.into_iter().zip(outputs) {
            match shown {
                Some(shown) => {
                    assert!(tidy(output) == tidy(shown), "{path:?}\n{sql}\nprinted:\n{output}")
                }
                None => assert!(!output.contains("ERROR:"), "{path:?}\n{sql}\n{output}"),
            }
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for (path, page) in pages() {
        let prose: String = page.split("```").step_by(2).collect();
        for link in prose.split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            if link.contains("://") {
                continue;
            }
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{path:?} links to {link}");
            if !heading.is_empty() {
                let text = fs::read_to_string(target).unwrap();
                let found =
                    text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
                assert!(found, "{path:?} links to {link}");
            }
        }
    }
}

#[test]
fn the_reference_names_every_function_setting_and_column() {
    let reference = fs::read_to_string(root().join("docs/reference.md")).unwrap();
    let names = Db::new().connect().get(
        "LOAD 'idem';
         SELECT proname::text FROM pg_proc WHERE pronamespace = 'public'::regnamespace
         UNION SELECT name FROM pg_settings WHERE name LIKE 'idem.%'
         UNION SELECT attname FROM pg_attribute
               WHERE attrelid IN ('idem.stats'::regclass, 'idem.recovery_points'::regclass)",
    );
    assert!(names.lines().count() > 50);
    for name in names.lines() {
        assert!(reference.contains(name), "{name} is not in the reference");
    }
}

#[test]
fn every_object_has_a_comment() {
    Db::new().connect().expect(
        "SELECT pg_describe_object(classid, objid, 0) FROM pg_depend d
         WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'idem') AND deptype = 'e'
           AND NOT EXISTS (SELECT FROM pg_description WHERE (classoid, objoid) = (classid, objid))
           AND NOT EXISTS (SELECT FROM pg_depend i
                           WHERE (i.classid, i.objid, i.deptype) = (d.classid, d.objid, 'i'))",
        "",
    );
}
