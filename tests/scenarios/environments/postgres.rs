//! Postgres behind PgBouncer, and its certificate.

use super::*;

/// It serves every database of the cluster's Postgres.
async fn pgbouncer(bed: &Bed, settings: &str) -> (Process, u16) {
    let port = free_port();
    let text = format!(
        "[databases]\n* = host=127.0.0.1 port=5432 user=warmpod\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
         user = nobody\nauth_type = any\n{settings}\n"
    );
    (bed.server("pgbouncer", &[&bed.write(&format!("{port}.ini"), &text)], port).await, port)
}

/// An empty database, which goes when this is dropped.
struct Database(String);

impl Database {
    fn new() -> Database {
        let name = format!("empty_{:08x}", rand::random::<u32>());
        psql("postgres", &format!("CREATE DATABASE {name}"));
        Database(name)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        psql("postgres", &format!("DROP DATABASE {} WITH (FORCE)", self.0));
    }
}

fn psql(database: &str, statement: &str) -> String {
    cluster::run("psql", &["-XAtc", statement, &format!("{}/{database}", cluster::postgres_url())])
}

/// Whether the program succeeds, and else what it says.
fn attempt(command: &mut Command) -> Result<(), String> {
    let output = command.output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

fn migrate(url: &str) -> Command {
    let mut command = Command::new(binary("warmpod"));
    command.arg("migrate").env("DATABASE_URL", url);
    command
}

/// Ends a service, and starts one like it on another database URL.
fn repoint(bed: &Bed, service: &Process, url: &str) -> Process {
    let read = |file| std::fs::read_to_string(format!("/proc/{}/{file}", service.id())).unwrap();
    let (mut command, args, variables) = (Command::new(binary("warmpod")), read("cmdline"), read("environ"));
    command.args(args.split_terminator('\0').skip(1));
    command.envs(variables.split('\0').filter_map(|pair| pair.split_once('='))).env("DATABASE_URL", url);
    service.kill();
    bed.spawn(command, service.admin_port)
}

#[test]
fn every_service_works_through_pgbouncer_in_session_mode() {
    Scenario::PLAIN.run(async |stack| {
        let bed = Bed::new();
        let (pooler, port) = pgbouncer(&bed, "pool_mode = session\ndefault_pool_size = 90").await;
        let url = stack.database_url().replace(":5432/", &format!(":{port}/"));
        let direct = ["cache", "prober", "evictor", "provisioner"].map(|name| stack.service(name));
        let pooled = direct.map(|service| repoint(&bed, service, &url));
        for service in &pooled {
            eventually("it is ready", async || {
                assert!(!service.read_log().contains("startup parameter"), "{}", service.read_log());
                service.admin("readyz").await.is_some()
            })
            .await;
        }

        stack.fill("p", json!({"warm": 1})).await;
        let lease = stack.acquire("p").await;
        stack.client.renew(&lease.id, None).await.unwrap();
        stack.client.release(&lease.id).await.unwrap();
        let pod = format!("pods/{}", pod_of(&lease));
        eventually("the pod is deleted", async || stack.kubernetes.get(&pod).await.is_none()).await;
        assert_says(&pooler.read_log(), "login attempt");

        drop(pooled);
        join_all(direct.map(Process::start)).await;
    });
}

#[tokio::test]
async fn a_pooler_that_keeps_no_sessions_is_refused_by_name_before_anything_is_written() {
    let (bed, database) = (Bed::new(), Database::new());
    let nats_port = free_port();
    let args = ["--addr=127.0.0.1", "--jetstream", "--store_dir=.", "--port", &nats_port.to_string()];
    let _nats = bed.server("nats-server", &args, nats_port).await;
    for settings in [
        "pool_mode = transaction",
        "pool_mode = statement",
        "pool_mode = transaction\nserver_round_robin = 1",
    ] {
        let (_pooler, port) = pgbouncer(&bed, settings).await;
        let url = format!("postgres://warmpod@127.0.0.1:{port}/{}", database.0);
        // With one server connection, and then with the two that these leave.
        for _ in 0..2 {
            assert_says(&attempt(&mut migrate(&url)).unwrap_err(), "pool_mode to session");
            cluster::run(
                "sh",
                &["-c", r#"for _ in 1 2; do psql -Xc 'SELECT pg_sleep(0.2)' "$0" & done; wait"#, &url],
            );
        }

        let (mut command, admin_port) = (Command::new(binary("warmpod")), free_port());
        command.args(["serve", "prober", "--admin-listen", &format!("127.0.0.1:{admin_port}")]);
        command.env("DATABASE_URL", &url).env("NATS_URL", format!("nats://127.0.0.1:{nats_port}"));
        let prober = bed.spawn(command, admin_port);
        logs(&prober, "pool_mode to session").await;
        assert_eq!(prober.admin("readyz").await, None);
    }
    assert_eq!(psql(&database.0, "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"), "0\n");
}

#[tokio::test]
async fn the_servers_certificate_gets_the_verdict_that_libpq_gives() {
    let (bed, database) = (Bed::with_certificates(), Database::new());
    let tls =
        "client_tls_sslmode = require\nclient_tls_cert_file = server.crt\nclient_tls_key_file = server.key";
    let (_pooler, port) = pgbouncer(&bed, tls).await;
    let home = bed.path("home");
    std::fs::create_dir_all(format!("{home}/.postgresql")).unwrap();
    std::fs::copy(bed.path("stranger.crt"), format!("{home}/.postgresql/root.crt")).unwrap();
    // The certificate does not name this host, which matters only to verify-full.
    let url = |query| format!("postgres://warmpod@localhost:{port}/{}?{query}", database.0);
    let run = |command: &mut Command, variables: &[(&str, &str)]| {
        attempt(command.current_dir(bed.path("")).env("HOME", bed.path("")).envs(variables.iter().copied()))
    };

    for (query, variables, refusal) in [
        ("sslmode=require", &[][..], None),
        ("sslmode=require&sslrootcert=ca.crt", &[], None),
        ("sslmode=require&sslrootcert=stranger.crt", &[], Some("certificate")),
        ("sslmode=require", &[("PGSSLROOTCERT", "stranger.crt")], Some("certificate")),
        ("sslrootcert=stranger.crt", &[("PGSSLMODE", "require")], Some("certificate")),
        ("sslmode=require", &[("HOME", home.as_str())], Some("certificate")),
        ("sslmode=verify-full&sslrootcert=ca.crt", &[], Some("certificate")),
        ("sslrootcert=ca.crt", &[("PGSSLMODE", "verify_full")], Some("PGSSLMODE")),
    ] {
        let libpq = run(Command::new("psql").args(["-Xc", "SELECT 1", &url(query)]), variables);
        assert_eq!(libpq.is_ok(), refusal.is_none(), "{query} {variables:?}: {libpq:?}");
        let ours = run(&mut migrate(&url(query)), variables);
        match refusal {
            None => ours.unwrap(),
            Some(cause) => assert_says(&ours.expect_err(query), cause),
        }
    }

    // libpq has this from version 16.
    let (by_name, system) = (url("sslrootcert=system"), [("SSL_CERT_FILE", "ca.crt")]);
    assert_says(&run(&mut migrate(&by_name), &system).unwrap_err(), "certificate");
    run(&mut migrate(&by_name.replace("localhost", "127.0.0.1")), &system).unwrap();
}
