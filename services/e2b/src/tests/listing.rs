use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::prelude::*;
use url::form_urlencoded::Serializer;
use warmpod_client::Lease;

use super::{lease, seeded};
use crate::listing::Listing;
use crate::sandbox::Sandbox;

fn page(query: &str, leases: &[Lease]) -> (Vec<String>, Option<String>) {
    let (page, next) = Listing::parse(query).unwrap().page(leases.iter().filter_map(Sandbox::of));
    (page.iter().map(|sandbox| sandbox.lease().id.clone()).collect(), next)
}

#[test]
fn each_filter_narrows_the_list() {
    let leases = [lease(1, 10), Lease { pool: "other".into(), ..lease(2, 20) }];
    for (query, count) in [
        ("state=running,paused", 2),
        ("state=paused", 0),
        ("template=Other", 1),
        ("startedAfter=1970-01-01T01:00:15+01:00", 1),
        ("metadata=a%3Db", 0),
    ] {
        assert_eq!(page(query, &leases).0.len(), count, "{query}");
    }
}

#[test]
fn a_filter_that_is_not_understood_is_refused() {
    for query in ["owner=bob", "state=gone", "limit=0", "order=up", "nextToken=x", "startedAfter=today"] {
        assert!(Listing::parse(query).is_err(), "{query}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_survives_the_three_encodings(pairs in prop::collection::vec(("[%+&= a-f0-9]{0,6}|.{0,6}", "[%+&= a-f0-9]{0,6}|.{0,6}"), 0..4)) {
        let quote = |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let quoted = pairs.iter().map(|(key, value)| (quote(key), quote(value)));
        let form = Serializer::new(String::new()).extend_pairs(quoted).finish();
        let query = Serializer::new(String::new()).append_pair("metadata", &form).finish();
        prop_assert_eq!(&Listing::parse(&query).unwrap().metadata, &pairs);
    }

    #[test]
    fn pages_give_each_sandbox_once_while_those_already_seen_end(
        starts in prop::collection::vec(0..4i64, 0..12), limit in 1..5usize, order in "asc|desc",
    ) {
        let mut leases = Vec::from_iter(starts.iter().zip(0..).map(|(start, number)| lease(number, *start)));
        let (all, mut seen, mut token) = (page(&format!("order={order}"), &leases).0, Vec::new(), String::new());
        loop {
            let (ids, next) = page(&format!("order={order}&limit={limit}{token}"), &leases);
            prop_assert!(ids.len() <= limit);
            leases.retain(|lease| Some(&lease.id) != ids.last());
            seen.extend(ids);
            let Some(next) = next else { break };
            token = format!("&nextToken={next}");
        }
        prop_assert_eq!((seen.len(), seen), (starts.len(), all));
    }

    #[test]
    fn any_query_gives_a_page_or_a_refusal(
        query in "((limit|nextToken|startedAfter|state|metadata|order)=([0-9]{1,45}_?|[-0-9TZ:+.]{0,30}|.{0,9})&){0,3}",
    ) {
        let leases = [lease(1, 1), lease(2, 2)];
        match Listing::parse(&query) {
            Ok(listing) => prop_assert!(listing.page(leases.iter().filter_map(Sandbox::of)).0.len() <= 2),
            Err(error) => prop_assert!(matches!(error.status.as_u16(), 400 | 501)),
        }
    }
}
