//! What a released build stored opens in this one. tests/fixtures/README.md says how the data was made.

use std::collections::HashMap;

use k8s_openapi::jiff::Timestamp;
use sqlx::AssertSqlSafe;

use crate::prelude::*;

/// The namespace that the data was recorded in.
const RECORDED: &str = "recorded";
/// How many seconds before the upgrade the recording's last event is put.
const AGE: i64 = 30;

/// A release's data, as it would be had that release run in this scenario until a moment ago.
struct Recording {
    folder: String,
    /// The namespace, UIDs, addresses and container IDs that Kubernetes gave then, and those it gives now.
    words: HashMap<String, String>,
    /// The seconds by which every time is put later.
    delay: i64,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn path_of(object: &Value) -> String {
    format!("{}s/{}", text(&object["kind"]).to_lowercase(), text(&object["metadata"]["name"]))
}

impl Recording {
    fn open(version: &str, stack: &Stack) -> Recording {
        let folder = format!("{}/tests/fixtures/{version}", cluster::ROOT);
        let words = HashMap::from([(RECORDED.into(), stack.namespace().into())]);
        let recording = Recording { folder, words, delay: 0 };
        let last: Timestamp = text(&recording.list("events").pop().unwrap()["time"]).parse().unwrap();
        let delay = Timestamp::now().as_second() - last.as_second() - AGE;
        Recording { delay, ..recording }
    }

    fn read(&self, file: &str) -> String {
        let content = std::fs::read_to_string(format!("{}/{file}", self.folder)).unwrap();
        let ends_word = |letter: char| !letter.is_ascii_alphanumeric() && !".-".contains(letter);
        let translate = |piece: &str| {
            let (word, rest) = piece.split_at(piece.find(ends_word).unwrap_or(piece.len()));
            match word.parse::<i64>() {
                // A time in the database's JSON, in milliseconds.
                Ok(time) if word.len() == 13 => format!("{}{rest}", time + self.delay * 1000),
                _ => format!("{}{rest}", self.words.get(word).map_or(word, String::as_str)),
            }
        };
        content.split_inclusive(ends_word).map(translate).collect()
    }

    fn list(&self, name: &str) -> Vec<Value> {
        serde_json::from_str(&self.read(&format!("{name}.json"))).unwrap()
    }

    fn resources(&self, kind: &str) -> Vec<Value> {
        self.list("resources").into_iter().filter(|object| object["kind"] == kind).collect()
    }

    fn learn(&mut self, then: &Value, now: &Value, pointer: &str) {
        let word = |object: &Value| text(object.pointer(pointer).unwrap()).replace("containerd://", "");
        self.words.insert(word(then), word(now));
    }

    async fn create_resources(&mut self, kubernetes: &Kubernetes) {
        // Owners come before what they own.
        for kind in ["WarmPool", "Pod", "Service"] {
            for then in self.resources(kind) {
                let mut object = then.clone();
                object["spec"].as_object_mut().unwrap().retain(|field, _| !field.starts_with("clusterIP"));
                let now = kubernetes.create(&format!("{}s", kind.to_lowercase()), object).await;
                self.learn(&then, &now, "/metadata/uid");
                if kind == "WarmPool" {
                    let status = json!({"status": then["status"]});
                    kubernetes.patch(&format!("{}/status", path_of(&then)), status).await;
                } else if kind == "Service" {
                    self.learn(&then, &now, "/spec/clusterIP");
                }
            }
        }
        for then in self.resources("Pod") {
            eventually("the pod runs", async || kubernetes.calls_ready(&path_of(&then)).await).await;
            let now = kubernetes.get(&path_of(&then)).await.unwrap();
            self.learn(&then, &now, "/status/podIP");
            self.learn(&then, &now, "/status/containerStatuses/0/containerID");
        }
        for service in kubernetes.list("services").await {
            let url = format!("http://{}:8080/", text(&service["spec"]["clusterIP"]));
            let ask = || http().get(&url).timeout(seconds(2)).send();
            eventually("the Service has its route", async || ask().await.is_ok()).await;
        }
    }

    async fn load_database(&self, stack: &Stack) {
        let file = stack.folder.join("database.sql");
        std::fs::write(&file, self.read("database.sql")).unwrap();
        stack.empty_database().await;
        cluster::run(
            "psql",
            &["-X1", "-vON_ERROR_STOP=1", "-f", file.to_str().unwrap(), &stack.database_url()],
        );

        let mut db = stack.database().await;
        let shifts = sqlx::query_scalar(
            "SELECT format('UPDATE %1$I SET %2$I = %2$I + interval ''%3$s seconds''', table_name, column_name, $1)
             FROM information_schema.columns WHERE table_schema = 'public' AND udt_name = 'timestamptz'",
        );
        let mut updates: Vec<String> = shifts.bind(self.delay).fetch_all(&mut db).await.unwrap();
        for (kind, update) in [
            ("warmpools", "pools SET resource_version = VERSION WHERE name"),
            ("pods", "pods SET doc = jsonb_set(doc, '{seen,version}', 'VERSION') WHERE name"),
            ("nodes", "pods SET doc = jsonb_set(doc, '{node_health,version}', 'VERSION') WHERE node"),
        ] {
            for object in stack.kubernetes.list(kind).await {
                let update = update.replace("VERSION", text(&object["metadata"]["resourceVersion"]));
                updates.push(format!("UPDATE {update} = '{}'", text(&object["metadata"]["name"])));
            }
        }
        sqlx::raw_sql(AssertSqlSafe(updates.join(";"))).execute(&mut db).await.unwrap();
    }

    /// Whether `now` says all that `then` did. It may say more.
    fn agrees(&self, then: &Value, now: &Value) -> bool {
        let time = |value: &Value| text(value).parse::<Timestamp>().ok().map(Timestamp::as_millisecond);
        match (then, time(then)) {
            (Value::Object(fields), _) => fields.iter().all(|(name, then)| self.agrees(then, &now[name])),
            (_, Some(then)) => time(now) == Some(then + self.delay * 1000),
            _ => then == now,
        }
    }
}

async fn assert_opens_whole(stack: &Stack, recording: &Recording) {
    for (list, query) in [("leases", "&all=true"), ("pods", "&all=true"), ("events", "")] {
        let reply = stack.http(Method::GET, &format!("/{list}?pageSize=1000{query}")).send().await.unwrap();
        let reply: Value = reply.json().await.unwrap();
        let (mut then, now) = (recording.list(list), reply[list].as_array().unwrap());
        if list != "events" {
            // A namespace's leases and pods come pool by pool.
            then.sort_by_key(|item| text(&item["pool"]).to_owned());
        }
        assert_eq!(now.len(), then.len(), "{list}: {reply}");
        for (then, now) in then.iter().zip(now) {
            assert!(recording.agrees(then, now), "{then} has become {now}");
        }
    }
}

async fn assert_leases_live_on(stack: &Stack, recording: &Recording) {
    for lease in recording.list("leases") {
        let lease: Lease = serde_json::from_value(lease).unwrap();
        let renewed = stack.client.renew(&lease.id, None).await;
        if lease.state() != State::Active {
            assert_eq!(renewed.unwrap_err().reason, Reason::LeaseEnded);
            continue;
        }
        let renewed = renewed.unwrap();
        assert_eq!((&renewed.address, renewed.ttl), (&lease.address, lease.ttl));
        assert!(renewed.expires_at.unwrap().seconds > lease.expires_at.unwrap().seconds + recording.delay);
        assert_answers(&renewed).await;
        let repeat = async || stack.client.acquire(&lease.pool, at_once().key(&lease.key)).await.ok();
        let repeated = until("the key is looked up", repeat).await;
        assert_eq!((repeated.id, repeated.created), (lease.id, false));
    }
}

/// An edit has this build work out the revision, where until then the stored one may stand.
async fn assert_does_not_roll(stack: &Stack, recording: &Recording, pool: &str) {
    let pods = Vec::from_iter(recording.list("pods").into_iter().filter(|pod| pod["pool"] == pool));
    let retired = stack.events(pool, "Retired").await;
    stack.edit(pool, json!({"idleTimeout": "1h"})).await;
    let options = || if pool == "hooked" { patiently().payload("secret") } else { patiently() };
    let acquire = async || stack.client.acquire(pool, options().key("new")).await.unwrap();
    let lease = acquire().await;
    assert!(pods.iter().any(|pod| pod["name"] == pod_of(&lease)), "{pool} did not grant its free pod");
    assert_answers(&lease).await;
    if pool == "hooked" {
        let delivered = ask(&lease, Method::GET, "/lease", "").await.unwrap().1;
        assert_eq!(delivered, format!("{}\nsecret", lease.id));
    }
    assert_eq!(stack.events(pool, "Retired").await, retired);

    stack.client.discard(&lease.id).await.unwrap();
    stack.edit(pool, json!({"max": 3})).await;
    let lease = acquire().await;
    let made = stack.kubernetes.get(&format!("pods/{}", pod_of(&lease))).await.unwrap();
    assert!(pods.iter().all(|pod| pod["name"] != pod_of(&lease)));
    assert_eq!(made["metadata"]["labels"]["warmpod.dev/revision"], pods[0]["revision"]);
}

fn upgrade_from(version: &str) {
    Scenario::PLAIN.run(async |stack| {
        join_all(stack.services.iter().map(Process::stop)).await;
        let mut recording = Recording::open(version, stack);
        recording.create_resources(&stack.kubernetes).await;
        recording.load_database(stack).await;
        join_all(stack.services.iter().map(Process::start)).await;

        // By then every service has met the data, and none may have changed it.
        eventually("the watcher has reported", async || {
            let query = sqlx::query_scalar("SELECT EXISTS (SELECT FROM views WHERE scope = $1)");
            query.bind(stack.namespace()).fetch_one(&mut stack.database().await).await.unwrap()
        })
        .await;
        throughout(seconds(5), async || assert_opens_whole(stack, &recording).await).await;
        assert_leases_live_on(stack, &recording).await;
        let pools = recording.resources("WarmPool");
        join_all(
            pools.iter().map(|pool| assert_does_not_roll(stack, &recording, text(&pool["metadata"]["name"]))),
        )
        .await;
        for lease in recording.list("leases").iter().filter(|lease| lease["state"] == "ACTIVE") {
            assert!(stack.kubernetes.keeps(text(&lease["pod"]["name"])).await);
            assert_eq!(stack.client.release(text(&lease["id"])).await.unwrap().state(), State::Released);
        }
    });
}

#[test]
fn what_version_1_stored_opens_whole_and_its_leases_keys_and_pods_live_on() {
    upgrade_from("v1");
}
