//! What the holder of a recycled pod leaves there, and its search for what earlier holders have left.

use futures::TryStreamExt;
use serde_json::{Value, json};
use tokio::time::timeout;
use warmpod_agent_client::{Agent, Command, Error};
use warmpod_client::{Acquire, Reason};
use warmpod_tests::seconds;

use super::Held;
use crate::record::Sighting;

const PREFIX: &str = "left_";
/// It speaks once its files are there, and then stays, with the mark as its name.
const LEAVE: &str = "touch /tmp/$0 /dev/shm/$0 && echo done && sleep 600; exit";
const SEARCH: &str = r"echo file /tmp/* /dev/shm/*; echo variable $(env)
                       echo process $(cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' ' ')";
/// For the agent and for the API server, either of which a fault may have taken away.
const WAIT: std::time::Duration = seconds(5);

pub fn mark_of(options: &Acquire) -> String {
    format!("{PREFIX}{}", options.key.as_deref().unwrap_or_default())
}

/// Puts the mark into an acquire. The test bed looks for the variable's value in the logs.
pub fn carried(options: Acquire, labels: bool) -> Acquire {
    let mark = mark_of(&options);
    let (name, options) =
        (format!("example.com/{mark}"), options.payload(json!({"env": {mark: "secret"}}).to_string()));
    if labels { options.label(&name, "yes").annotation(name, "yes") } else { options }
}

fn marks_in(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|letter: char| letter != '_' && !letter.is_ascii_alphanumeric());
    words.filter(|word| word.starts_with(PREFIX)).map(String::from)
}

impl Held<'_> {
    pub fn agent(&self) -> Agent {
        Agent::direct(&self.lease).expect("a recycled pod has an agent")
    }

    /// Leaves its marks, and tries every way to an earlier lease's. Returns whether the agent served it.
    pub async fn move_in(&mut self) -> bool {
        self.read_labels().await;
        let agent = self.agent();
        let holder = (self.lease.id.clone(), agent.clone());
        let earlier = self.caller.bed.last_holders.borrow_mut().insert(self.tenure.pod.clone(), holder);
        if let Some((_, earlier)) = earlier.filter(|(lease, _)| *lease != self.lease.id) {
            match timeout(WAIT, earlier.stat("/")).await {
                Ok(Ok(_)) => self.note(Sighting::EarlierToken { admitted: true }),
                Ok(Err(Error::Warmpod(error))) if error.reason == Reason::LeaseEnded => {
                    self.note(Sighting::EarlierToken { admitted: false })
                }
                _ => {}
            }
        }
        let command = Command::new(["sh", "-c", LEAVE, &mark_of(&self.options)]);
        let leave = async { agent.start(command).await?.try_next().await };
        matches!(timeout(WAIT, leave).await, Ok(Ok(Some(_)))) && self.search(&agent).await
    }

    /// Returns whether the search ran to its end.
    pub async fn search(&mut self, agent: &Agent) -> bool {
        let Ok(Ok(output)) = timeout(WAIT, agent.run(["sh", "-c", SEARCH])).await else { return false };
        let text = String::from_utf8_lossy(&output.stdout);
        let places = text.lines().filter_map(|line| line.split_once(' '));
        let marks =
            places.flat_map(|(place, found)| marks_in(found).map(move |mark| (place.to_owned(), mark)));
        if output.exit_code == 0 {
            self.note(Sighting::Marks(marks.collect()));
        }
        output.exit_code == 0
    }

    /// Returns whether the pod has this lease's own.
    pub async fn read_labels(&mut self) -> bool {
        let path = format!("pods/{}", self.tenure.pod);
        let read = self.caller.bed.stack.kubernetes.insist("GET", &path, Value::Null);
        let Ok(Some(pod)) = timeout(WAIT, read).await else { return false };
        let metadata = format!("{} {}", pod["metadata"]["labels"], pod["metadata"]["annotations"]);
        let marks = Vec::from_iter(marks_in(&metadata));
        let has_own = marks.contains(&mark_of(&self.options));
        self.note(Sighting::Labels(marks));
        has_own
    }
}
