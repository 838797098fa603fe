//! Version constraints in the syntax of Go's Masterminds/semver, which differs from Cargo's.

use std::cmp::Ordering;

use semver::{Prerelease, Version};

const LONGEST_CONSTRAINT: usize = 512;
/// Each before any that is its prefix.
const OPERATORS: [&str; 12] = ["!=", ">=", "=>", "<=", "=<", "~>", ">", "<", "~", "^", "=", ""];

/// Alternatives, each of which needs all its comparisons to hold.
pub struct Constraint(Vec<Vec<Comparison>>);

struct Comparison {
    operator: &'static str,
    pattern: Pattern,
}

/// A version whose last parts may be missing or wild, as in `v1.2` and `1.x`.
struct Pattern {
    /// With zeros for those parts.
    floor: Version,
    given: usize,
    wild: bool,
}

impl Constraint {
    /// `None` for what is to be taken as a literal tag, which a lone version such as `v1.2` is too.
    pub fn parse(text: &str) -> Option<Constraint> {
        let is_version = Pattern::parse(text).is_some_and(|pattern| !pattern.wild);
        Constraint::parse_even_a_version(text).filter(|_| !is_version)
    }

    /// `v1.2` then allows every `v1.2.x`.
    pub fn parse_even_a_version(text: &str) -> Option<Constraint> {
        if text.len() > LONGEST_CONSTRAINT {
            return None;
        }
        text.split("||").map(comparisons).collect::<Option<_>>().map(Constraint)
    }

    /// Of `v1.2` and `v1.2.0` the second, since the first is likely to move.
    pub fn highest<'a>(&self, tags: &'a [String]) -> Option<&'a str> {
        let versions = tags.iter().filter_map(|tag| Some((Pattern::parse(tag)?, tag.as_str())));
        let matching = versions.filter(|(version, _)| !version.wild && self.allows(&version.floor));
        matching.map(|(version, tag)| (version.floor, version.given, tag)).max().map(|(.., tag)| tag)
    }

    fn allows(&self, version: &Version) -> bool {
        self.0.iter().any(|all| {
            let names_a_prerelease = all.iter().any(|comparison| !comparison.pattern.floor.pre.is_empty());
            (version.pre.is_empty() || names_a_prerelease) && all.iter().all(|each| each.holds(version))
        })
    }
}

/// The highest of the tags that have all three numbers.
pub fn highest_version(tags: &[String]) -> Option<&str> {
    let versions = tags.iter().filter_map(|tag| Some((Pattern::parse(tag)?, tag.as_str())));
    let whole = versions.filter(|(version, _)| version.given == 3);
    whole.map(|(version, tag)| (version.floor, tag)).max().map(|(_, tag)| tag)
}

fn comparisons(text: &str) -> Option<Vec<Comparison>> {
    let mut words = text.split([',', ' ', '\t']).filter(|word| !word.is_empty()).peekable();
    let mut all = Vec::new();
    while let Some(word) = words.next() {
        let operator = OPERATORS.into_iter().find(|operator| word.starts_with(operator))?;
        let pattern = Pattern::parse(if word == operator { words.next()? } else { &word[operator.len()..] })?;
        if operator.is_empty() && words.next_if_eq(&"-").is_some() {
            all.push(Comparison { operator: ">=", pattern });
            all.push(Comparison { operator: "<=", pattern: Pattern::parse(words.next()?)? });
        } else {
            all.push(Comparison { operator, pattern });
        }
    }
    (!all.is_empty()).then_some(all)
}

fn parts(version: &Version) -> [u64; 3] {
    [version.major, version.minor, version.patch]
}

impl Comparison {
    fn holds(&self, version: &Version) -> bool {
        let Pattern { floor, given, .. } = &self.pattern;
        let shares = |count: usize| parts(version)[..count] == parts(floor)[..count];
        // All that a partial version stands for count as equal to it.
        let order = match version.cmp(floor) {
            Ordering::Greater if *given < 3 && shares(*given) => Ordering::Equal,
            order => order,
        };
        match self.operator {
            "!=" => order.is_ne(),
            ">=" | "=>" => order.is_ge(),
            "<=" | "=<" => order.is_le(),
            ">" => order.is_gt(),
            "<" => order.is_lt(),
            "~" | "~>" => order.is_ge() && shares((*given).min(2)),
            "^" => {
                let zeros = parts(floor).into_iter().take_while(|part| *part == 0).count();
                order.is_ge() && shares((*given).min(zeros + 1))
            }
            _ => order.is_eq(),
        }
    }
}

impl Pattern {
    fn parse(text: &str) -> Option<Pattern> {
        let text = text.strip_prefix('v').unwrap_or(text).split('+').next()?;
        let (numbers, pre) = match text.split_once('-') {
            Some((_, "")) => return None,
            Some((numbers, pre)) => (numbers, Prerelease::new(pre).ok()?),
            None => (text, Prerelease::EMPTY),
        };
        let (mut floor, mut given, mut wild) = ([0; 3], 0, false);
        for (place, part) in numbers.split('.').enumerate() {
            let slot = floor.get_mut(place)?;
            if matches!(part, "x" | "X" | "*") {
                wild = true;
                continue;
            }
            let number = part.parse().ok()?;
            if !wild {
                (*slot, given) = (number, given + 1);
            }
        }
        Some(Pattern { floor: Version { pre, ..Version::new(floor[0], floor[1], floor[2]) }, given, wild })
    }
}
