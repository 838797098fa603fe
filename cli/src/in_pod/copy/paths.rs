//! Where a copy goes, from what the user typed and what the pod says.

/// Standard input or output, in place of a path.
pub const STREAM: &str = "-";
/// The longest name and path that Linux has.
const NAME_LIMIT: usize = 255;
const PATH_LIMIT: usize = 4096;

#[derive(Debug, PartialEq, Eq)]
pub enum Route {
    In { here: String, in_pod: String },
    Out { in_pod: String, here: String },
}

/// The lease, if one is named, and the way.
pub fn route(source: &str, destination: &str) -> Result<(Option<String>, Route), &'static str> {
    match (in_pod(source), in_pod(destination)) {
        (None, Some((lease, in_pod))) => Ok((lease, Route::In { here: source.into(), in_pod })),
        (Some((lease, in_pod)), None) => Ok((lease, Route::Out { in_pod, here: destination.into() })),
        (None, None) => Err("write the path in the pod as LEASE:PATH"),
        (Some(_), Some(_)) => {
            Err("only one path can be in a pod: put ./ before a path here that has a colon")
        }
    }
}

/// As for scp, a colon counts unless a slash comes before it.
fn in_pod(text: &str) -> Option<(Option<String>, String)> {
    let (lease, path) = text.split_once(':').filter(|(lease, _)| !lease.contains('/'))?;
    let lease = Some(lease.trim()).filter(|lease| !lease.is_empty());
    Some((lease.map(String::from), if path.is_empty() { "." } else { path }.into()))
}

/// The copy's own path, as `cp -r` would choose it. A source with no name, such as `out/.`, stands for its contents.
pub fn target(source: &str, destination: &str, is_folder: bool) -> String {
    let name = source.trim_end_matches('/').rsplit('/').next().filter(|name| is_name(name) && source != "~");
    match name {
        Some(name) if is_folder || destination.ends_with('/') => join(destination, name),
        _ => destination.into(),
    }
}

/// Either may be empty.
pub fn join(folder: &str, below: &str) -> String {
    let is_bare = folder.is_empty() || below.is_empty() || folder.ends_with('/');
    [folder, below].join(if is_bare { "" } else { "/" })
}

/// Whether it names something in a folder, and so cannot lead out of it.
pub fn is_name(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && !text.contains(['/', '\0']) && text.len() <= NAME_LIMIT
}

/// What a link should hold here, or `None` if it leads out of the copy. `root` is the copied folder's absolute path in
/// the pod, and `folder` is the link's own, below that. `text` is what the link holds there, and `end` where it leads.
pub fn local_link(root: &str, folder: &str, text: &str, end: &str) -> Option<String> {
    if stays_inside(folder, text) {
        return Some(text.into());
    }
    let (from, end) = (steps(folder), Some(end).filter(|end| end.starts_with('/')).map(steps)?);
    let to = end.strip_prefix(&steps(root)[..])?;
    let shared = from.iter().zip(to).take_while(|(from, to)| from == to).count();
    let way = [&vec![".."; from.len() - shared], &to[shared..]].concat();
    Some(if way.is_empty() { ".".into() } else { way.join("/") }).filter(|text| stays_inside(folder, text))
}

/// A link may climb only at its start, through real folders. A `..` after a name could climb out of another link.
fn stays_inside(folder: &str, text: &str) -> bool {
    let way = steps(text);
    let climbs = way.iter().take_while(|step| **step == "..").count();
    (1..PATH_LIMIT).contains(&text.len())
        && !text.starts_with('/')
        && climbs <= steps(folder).len()
        && way[climbs..].iter().all(|step| is_name(step))
}

fn steps(path: &str) -> Vec<&str> {
    path.split('/').filter(|step| !matches!(*step, "" | ".")).collect()
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PATH: &str = r"/?((a|b|\.|\.\.|)/){0,6}(a|\.\.)";

    #[test]
    fn exactly_one_side_is_in_the_pod() {
        let into = |here: &str, in_pod: &str| Route::In { here: here.into(), in_pod: in_pod.into() };
        assert_eq!(route("./a:b", "abc:"), Ok((Some("abc".into()), into("./a:b", "."))));
        assert_eq!(route("-", ":/tmp/a:b"), Ok((None, into("-", "/tmp/a:b"))));
        assert!(route("a", "b").is_err() && route("a:b", "abc:c").is_err());
    }

    #[test]
    fn a_copy_goes_into_a_folder_and_else_takes_the_destinations_name() {
        assert_eq!(target("/a/b/", "c", true), "c/b");
        assert_eq!(target("/a/b", "c/", false), "c/b");
        assert_eq!(target("b", "/", true), "/b");
        assert_eq!(target("/a/b", "c", false), "c");
        for contents in ["a/.", ".", "..", "a/../", "/", "~"] {
            assert_eq!(target(contents, "c", true), "c");
        }
    }

    #[test]
    fn a_link_within_the_copy_keeps_its_text_or_becomes_relative() {
        let link = |folder, text, end| local_link("/work/out", folder, text, end);
        assert_eq!(link("bin", "./python3", "/usr/bin/python3").unwrap(), "./python3");
        assert_eq!(link("bin", "/work/out/lib/a", "/work/out/lib/a").unwrap(), "../lib/a");
        assert_eq!(link("bin", "other/../a", "/work/out/lib/a").unwrap(), "../lib/a");
        assert_eq!(link("", "../out", "/work/out").unwrap(), ".");
        for outside in ["/etc/passwd", "/work/outer", "/work/out/../a", "../..", "a/../../../b", ""] {
            assert_eq!(link("bin", outside, outside), None, "{outside}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn paths_are_taken_as_typed(lease in "[0-9a-f-]{1,36}", in_pod in "[a /:.é\n]{1,9}", here in "\\./[a /:.é]{0,9}") {
            let (remote, lease) = (format!("{lease}:{in_pod}"), Some(lease));
            let out = Route::Out { in_pod: in_pod.clone(), here: here.clone() };
            prop_assert_eq!(route(&remote, &here), Ok((lease.clone(), out)));
            prop_assert_eq!(route(&here, &remote), Ok((lease, Route::In { here, in_pod })));
        }

        #[test]
        fn a_name_is_one_step_down(text in "[a./\\x00]{0,4}") {
            let steps = Vec::from_iter(Path::new(&text).components());
            prop_assert_eq!(is_name(&text), steps == [Component::Normal(text.as_ref())] && !text.contains('\0'));
        }

        #[test]
        fn no_link_climbs_above_the_copy_or_after_a_name(
            root in "(/(a|b|\\.\\.|)){0,2}",
            folder in "([ab](/[ab]){0,2})?",
            text in PATH,
            end in PATH,
        ) {
            if let Some(link) = local_link(&root, &folder, &text, &end) {
                let (mut depth, mut has_descended) = (Path::new(&folder).components().count(), false);
                for step in Path::new(&link).components() {
                    match step {
                        Component::CurDir => {}
                        Component::Normal(_) => has_descended = true,
                        Component::ParentDir if depth > 0 && !has_descended => depth -= 1,
                        _ => prop_assert!(false, "{link} leads out"),
                    }
                }
            }
        }
    }
}
