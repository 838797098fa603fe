//! The body of a request for a preview.

use std::time::Duration;

use serde_json::Value;
use warmpod_client::Reason;
use warmpod_model::{agent, between, clip};
use warmpod_proxy::{Error, inner_port};

const USUAL_TTL: Duration = Duration::from_secs(3600);
const LONGEST_TTL: Duration = Duration::from_secs(30 * 86_400);

#[derive(Debug, PartialEq)]
pub struct Order {
    pub port: u16,
    pub ttl: Duration,
}

fn wrong(problem: &str) -> Error {
    let message = format!(r#"a preview is asked for with {{"port": 3000, "ttl": "1h"}}, and {problem}"#);
    Reason::InvalidArgument.because(message).into()
}

/// A number counts the same with quotes as without.
fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.trim().into()),
        other => Some(other.to_string()),
    }
}

impl Order {
    pub fn parse(body: &[u8]) -> Result<Order, Error> {
        let Ok(Value::Object(fields)) = serde_json::from_slice(agent::bare(body)) else {
            return Err(wrong("this body is not a JSON object"));
        };
        if let Some(field) = fields.keys().find(|field| !["port", "ttl"].contains(&field.as_str())) {
            return Err(wrong(&format!("this has the field {:?}", clip(field, 40))));
        }
        let port = fields.get("port").and_then(text).ok_or_else(|| wrong("this has no port"))?;
        let ttl =
            fields.get("ttl").and_then(text).map(|ttl| between(Duration::from_secs(1), LONGEST_TTL)(&ttl));
        let ttl =
            ttl.transpose().map_err(|problem| Reason::InvalidArgument.because(format!("ttl: {problem}")))?;
        Ok(Order { port: inner_port(&port)?, ttl: ttl.unwrap_or(USUAL_TTL) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_order_is_read_as_people_write_it() {
        for body in [
            r#"{"port": 3000}"#,
            r#"{"port": 3000, "ttl": null}"#,
            r#"{"port": "3000", "ttl": 3600}"#,
            "\u{feff}{\"port\": 3000,\r\n \"ttl\": \" 60m\"}\r\n",
        ] {
            assert_eq!(Order::parse(body.as_bytes()), Ok(Order { port: 3000, ttl: USUAL_TTL }), "{body}");
        }
    }

    #[test]
    fn a_wrong_order_is_refused_with_the_cause() {
        for (body, part) in [
            ("", "not a JSON object"),
            ("{}", "no port"),
            (r#"{"port": 80, "tll": "1m"}"#, r#"the field "tll""#),
            (r#"{"port": 0}"#, "from 1 to 65535"),
            (r#"{"port": 80.5}"#, "from 1 to 65535"),
            (r#"{"port": 49983}"#, "the agent's own"),
            (r#"{"port": 80, "ttl": "soon"}"#, "not a duration"),
            (r#"{"port": 80, "ttl": 0}"#, "from 1s to 30days"),
            (r#"{"port": 80, "ttl": "31d"}"#, "from 1s to 30days"),
        ] {
            let error = Order::parse(body.as_bytes()).unwrap_err();
            assert!(error.message().contains(part), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn whatever_is_accepted_is_within_the_limits(
            port in r#"-?[0-9]{1,6}|"[ +0]?4998[0-9]"|\[\]|true"#,
            ttl in r#"-?[0-9]{1,8}(e[0-9]{1,3})?|"[0-9]{0,12}[a-zA-Z. ]{0,3}""#,
        ) {
            match Order::parse(format!(r#"{{"port": {port}, "ttl": {ttl}}}"#).as_bytes()) {
                Ok(Order { port, ttl }) => prop_assert!(![0, agent::PORT].contains(&port) && ttl <= LONGEST_TTL),
                Err(error) => prop_assert_eq!(error.reason(), Reason::InvalidArgument),
            }
        }
    }
}
