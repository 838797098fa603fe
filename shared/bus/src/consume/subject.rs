//! NATS holds each service to its own subjects. That binds it only if a body must match its subject.

use warmpod_model::Fact;

use crate::{Message, News, Report};

pub trait OnSubject: Message {
    /// Whether whoever may publish on this message's subject may say all that it holds.
    fn has_one_sender(&self) -> bool {
        true
    }
}

impl OnSubject for News {}

impl OnSubject for Report {
    fn has_one_sender(&self) -> bool {
        let Report::Pods(facts) = self else { return true };
        let Some((_, last)) = facts.last() else { return true };
        // The evictor sends what it saw of a pod together with what it concluded.
        let is_evictors = matches!(last, Fact::Verdict { .. } | Fact::Vanished { .. });
        facts.iter().all(|(_, fact)| {
            fact.name() == last.name() || (is_evictors && matches!(fact, Fact::Observed { .. }))
        })
    }
}

pub fn decode<M: OnSubject>(subject: &str, payload: &[u8], trace: &str) -> Result<M, String> {
    let message = M::decode(payload, trace)?;
    let topic = subject.strip_prefix(M::STREAM.prefix).and_then(|rest| rest.strip_prefix('.'));
    if topic == Some(&message.topic()) && message.has_one_sender() {
        Ok(message)
    } else {
        Err(format!("it holds something that does not belong on {subject}"))
    }
}

#[cfg(test)]
mod tests {
    use warmpod_model::{Finding, PodKey, Time};

    use super::*;

    fn pods(names: &[&str]) -> Report {
        let fact = |name: &&str| match *name {
            "observed" => {
                let pod = serde_json::json!({"metadata": {"uid": "uid"}});
                let seen = warmpod_crd::observe(&serde_json::from_value(pod).unwrap());
                Fact::Observed { seen: Box::new(seen), node: None }
            }
            "verified" => Fact::Answered { incarnation: "i".into(), named: true },
            "vanished" => Fact::Vanished { uid: "uid".into() },
            _ => Fact::Verdict { suspicion: 1, at: Time(1), finding: Finding::Gone },
        };
        let key = PodKey { namespace: "ns".into(), name: "pod".into() };
        Report::Pods(names.iter().map(|name| (key.clone(), fact(name))).collect())
    }

    fn is_taken(topic: &str, report: &Report) -> bool {
        decode::<Report>(&format!("warmpod.facts.{topic}"), &report.encode(), "").is_ok()
    }

    #[test]
    fn what_each_service_sends_is_taken() {
        assert!(is_taken("observed", &pods(&["observed", "observed"])));
        assert!(is_taken("verified", &pods(&["verified"])));
        assert!(is_taken("verdict", &pods(&["observed", "verdict"])));
        assert!(is_taken("vanished", &pods(&["vanished"])));
        assert!(is_taken("view", &Report::View { scope: String::new(), at: Time(1) }));
    }

    #[test]
    fn a_report_on_another_services_subject_is_set_aside() {
        assert!(!is_taken("verified", &Report::View { scope: String::new(), at: Time(1) }));
        assert!(!is_taken("verified", &pods(&["observed"])));
        assert!(!is_taken("observed", &pods(&["verdict"])));
    }

    #[test]
    fn a_fact_cannot_hide_before_one_that_fits_the_subject() {
        assert!(!is_taken("verified", &pods(&["observed", "verified"])));
        assert!(!is_taken("observed", &pods(&["verdict", "observed"])));
        assert!(!is_taken("verdict", &pods(&["verified", "verdict"])));
    }
}
