//! A repository's tags, from all their pages.

use std::collections::{BTreeSet, HashSet};

use http::header::LINK;
use http::{HeaderMap, Method};
use reqwest::Url;
use serde::Deserialize;

use super::failure::Failure;
use super::session::{Query, Session};

pub const MOST_TAGS: usize = 100_000;
/// The specification's limit. What is longer is no tag, and is not kept.
const LONGEST_TAG: usize = 128;
const PER_PAGE: usize = 1000;
/// Some registries ignore the page's size, and describe each manifest beside the tags.
const PAGE_LIMIT: usize = 32 << 20;

#[derive(Deserialize)]
struct Page {
    tags: Option<Vec<String>>,
}

pub async fn read(mut session: Session) -> Result<Vec<String>, Failure> {
    let mut first = session.url(["tags", "list"]);
    first.set_query(Some(&format!("n={PER_PAGE}")));
    let (mut next, mut tags, mut linked) = (Some(first.clone()), BTreeSet::new(), HashSet::new());
    while let Some(url) = next.take() {
        let query =
            Query { method: Method::GET, url: url.clone(), accept: "application/json", limit: PAGE_LIMIT };
        let reply = session.fetch(query).await?;
        let page: Page = serde_json::from_slice(&reply.body)
            .map_err(|_| Failure::unusable("what its registry sent is not a list of tags"))?;
        let mut page = page.tags.unwrap_or_default();
        let is_full = page.len() == PER_PAGE;
        page.retain(|tag| tag.len() <= LONGEST_TAG);
        if let Some(link) = next_link(&reply.headers) {
            let target = follow(&url, link)?;
            if !linked.insert(target.clone()) {
                return Err(Failure::unusable("its registry's pages of tags go in a circle"));
            }
            next = Some(target);
        } else if let Some(last) = page.last().filter(|last| !tags.contains(*last))
            && is_full
            && linked.is_empty()
        {
            // A registry need send no links, and then a full page is the only sign of another.
            next.insert(first.clone()).query_pairs_mut().append_pair("last", last);
        }
        tags.extend(page);
        if tags.len() > MOST_TAGS {
            return Err(Failure::unusable(format!("it has over {MOST_TAGS} tags")));
        }
    }
    Ok(Vec::from_iter(tags))
}

/// It keeps to the registry's address: the token is for no other, and a registry behind a proxy may not know its own.
fn follow(page: &Url, link: &str) -> Result<Url, Failure> {
    let target = page.join(link).map_err(|_| Failure::unusable("its link to more tags is not a URL"))?;
    let mut next = page.clone();
    next.set_path(target.path());
    next.set_query(target.query());
    Ok(next)
}

/// The target in `<TARGET>; rel="next"`, which may be one of several links.
fn next_link(headers: &HeaderMap) -> Option<&str> {
    let texts = headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok());
    let mut links = texts.flat_map(|text| text.split('<')).filter_map(|link| link.split_once('>'));
    let says_next = |(name, kinds): (&str, &str)| {
        let mut kinds = kinds.split([' ', '"', ',']);
        name.trim().eq_ignore_ascii_case("rel") && kinds.any(|kind| kind.eq_ignore_ascii_case("next"))
    };
    let is_next = |parameters: &str| parameters.split(';').filter_map(|it| it.split_once('=')).any(says_next);
    links.find(|(_, parameters)| is_next(parameters)).map(|(target, _)| target)
}
