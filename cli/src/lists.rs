//! The commands that show what there is.

mod args;
mod describe;
mod kind;
mod lister;
mod query;
mod watch;

use warmpod_client::{ANY_NAMESPACE, Client};

pub use self::args::ListCommand;
use self::args::{Scope, View};
use self::kind::{Kind, subject};
use self::lister::Lister;
use self::query::Query;
use crate::output::Format;

pub async fn list(client: &Client, command: ListCommand, format: Format) -> anyhow::Result<()> {
    let reach =
        |is_everywhere| if is_everywhere { client.in_namespace(ANY_NAMESPACE) } else { client.clone() };
    let lister = |view: View, query| Lister { client: reach(view.all_namespaces), format, view, query };
    let any = Query::default();
    let (kind, view, mut query) = match command {
        ListCommand::Get { words, pool, selector, pods, leases, all, view } => {
            if words == ["all"] {
                refuse("get one kind at a time: pools, pods, leases or events");
            }
            let (kind, names) = or_refuse(subject(&words));
            (
                kind.unwrap_or(Kind::Lease),
                view,
                Query { names, pool, selector: selector.text, pods, leases, all },
            )
        }
        ListCommand::Pools { names, selector, view } => {
            (Kind::Pool, view, Query { names, selector: selector.text, ..any })
        }
        ListCommand::Pods { scope: Scope { pool, view }, selector, pods, all } => {
            (Kind::Pod, view, Query { pool, selector: selector.text, pods, all, ..any })
        }
        ListCommand::Leases { scope: Scope { pool, view }, selector, leases, all } => {
            (Kind::Lease, view, Query { pool, selector: selector.text, leases, all, ..any })
        }
        ListCommand::Events(Scope { pool, view }) => (Kind::Event, view, Query { pool, ..any }),
        ListCommand::Describe { words, selector, all_namespaces } => {
            let (kind, names) = or_refuse(subject(&words));
            if kind == Some(Kind::Event) {
                refuse("describe a pool, a pod or a lease; `warmpod events` lists the events");
            }
            let query = Query { names, selector: selector.text, ..any };
            or_refuse(query.check(kind.unwrap_or(Kind::Pool)));
            return describe::describe(&reach(all_namespaces), kind, &query, format).await;
        }
        ListCommand::Top { words, since, selector, view } => {
            let (kind, names) = or_refuse(subject(&words));
            if kind.is_some_and(|kind| kind != Kind::Pool) {
                refuse("usage is kept for each pool: give `top [POOL]`");
            }
            let query = Query { names, selector: selector.text, ..any };
            or_refuse(query.check(Kind::Pool));
            return lister(view, query).top(since).await;
        }
        ListCommand::Why { pod, watch, no_headers } => {
            return lister(View { watch, no_headers, ..View::default() }, any).why(&pod).await;
        }
    };
    or_refuse(query.check(kind));
    if kind == Kind::Event {
        query.pool = query.names.pop().or(query.pool);
    }
    lister(view, query).list(kind).await
}

fn or_refuse<T>(outcome: Result<T, &str>) -> T {
    outcome.unwrap_or_else(|why| refuse(why))
}

/// Exits as for any other wrong command line.
fn refuse(why: &str) -> ! {
    clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{why}\n")).exit()
}
