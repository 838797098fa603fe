//! Whom a call acts as.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::fs::Access;
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use crate::accounts::Accounts;
use crate::error::{Code, Error, Result};
use crate::http::{self, Request};
use crate::work;

/// It is settled once, so that a relative path means the same for the pod's whole life.
static OWN: LazyLock<Arc<User>> = LazyLock::new(|| Arc::new(User::of_container()));

#[derive(Debug)]
pub struct User {
    pub name: String,
    pub home: PathBuf,
    /// Where relative paths and commands start.
    pub folder: PathBuf,
    /// `None` for the container's own user.
    other: Option<Ids>,
}

#[derive(Clone, Debug)]
struct Ids {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
}

impl User {
    pub fn own() -> Arc<User> {
        OWN.clone()
    }

    /// The user in `Authorization: Basic`, or else the container's.
    pub fn of(request: &Request) -> Result<Arc<User>> {
        User::named(http::header(request, "authorization").map(basic_name).transpose()?.flatten().as_deref())
    }

    /// No name, or an empty one, is the container's user.
    pub fn named(name: Option<&str>) -> Result<Arc<User>> {
        let Some(name) = name.map(str::trim).filter(|name| !name.is_empty() && *name != OWN.name) else {
            return Ok(User::own());
        };
        let accounts = Accounts::read();
        let Some(account) = accounts.users().find(|account| account.name == name) else {
            return Err(
                Code::Unauthenticated.because(format!("the image has no user {name:?} in /etc/passwd"))
            );
        };
        if account.uid == geteuid().as_raw() {
            return Ok(User::own());
        }
        if !geteuid().is_root() {
            let problem =
                format!("the container runs as {}, not as root, so it cannot act as {name}", OWN.name);
            return Err(Code::PermissionDenied.because(problem));
        }
        let groups = accounts.groups_of(name).chain([account.gid]).map(Gid::from_raw).collect();
        let ids = Ids { uid: Uid::from_raw(account.uid), gid: Gid::from_raw(account.gid), groups };
        let home = PathBuf::from(if is_folder(Path::new(account.home)) { account.home } else { "/" });
        Ok(Arc::new(User { name: name.into(), folder: home.clone(), home, other: Some(ids) }))
    }

    fn of_container() -> User {
        let (accounts, uid) = (Accounts::read(), geteuid().as_raw());
        let listed = accounts.users().find(|account| account.uid == uid).map(|account| account.home.into());
        let homes = [std::env::var_os("HOME").map(PathBuf::from), listed].into_iter().flatten();
        let homes: Vec<PathBuf> = homes.filter(|home| is_folder(home)).collect();
        // A runtime gives `/` to a user that the image does not know, and few tools work without a home to write in.
        let writable = homes
            .iter()
            .map(PathBuf::as_path)
            .chain([Path::new("/tmp")])
            .find(|home| rustix::fs::access(*home, Access::WRITE_OK).is_ok());
        let home = writable.or(homes.first().map(PathBuf::as_path)).unwrap_or(Path::new("/")).to_owned();
        let chosen = std::env::current_dir().ok().filter(|folder| folder != Path::new("/"));
        User { name: accounts.user_name(uid), folder: chosen.unwrap_or(home.clone()), home, other: None }
    }

    /// An absolute path. `~` is the home, and a relative path starts at `folder`.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let whole = match Path::new(path).strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.folder.join(path),
        };
        whole.components().collect()
    }

    /// Does blocking work on a thread that has this user's IDs and no more rights. What it starts inherits them.
    pub async fn act<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let panicked = || Code::Internal.because("the agent failed at this call: see the pod's log");
        let Some(ids) = self.other.clone() else {
            return work::spawn_blocking(work).await.map_err(|_| panicked())?;
        };
        let (sender, outcome) = tokio::sync::oneshot::channel();
        let doing = format!("cannot act as {}, which takes the capabilities SETUID and SETGID", self.name);
        // A thread of its own, since there is no way back from another user.
        let act =
            move || sender.send(ids.assume().map_err(|error| Error::io(doing, error)).and_then(|()| work()));
        let thread = std::thread::Builder::new().spawn(|| drop(act()));
        thread.map_err(|error| Error::io("cannot start a thread", error))?;
        outcome.await.map_err(|_| panicked())?
    }
}

impl Ids {
    fn assume(&self) -> rustix::io::Result<()> {
        set_thread_groups(&self.groups)?;
        set_thread_res_gid(self.gid, self.gid, self.gid)?;
        set_thread_res_uid(self.uid, self.uid, self.uid)?;
        // A change of user resets this to the node's `fs.suid_dumpable`.
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
    }
}

fn is_folder(path: &Path) -> bool {
    path.is_absolute() && path.is_dir()
}

/// `None` for another scheme, which is meant for some proxy on the way.
fn basic_name(authorization: &str) -> Result<Option<String>> {
    let Some((_, encoded)) =
        authorization.split_once(' ').filter(|(kind, _)| kind.eq_ignore_ascii_case("basic"))
    else {
        return Ok(None);
    };
    let text = BASE64_STANDARD.decode(encoded.trim()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let text = text.ok_or_else(|| Code::Unauthenticated.because("Authorization is not base64 of `name:`"))?;
    Ok(text.split(':').next().map(String::from))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_name_survives_the_header(name in "[^:]{0,12}", password in "(:.{0,6})?", kind in "[bB]asic +") {
            let header = format!("{kind}{}", BASE64_STANDARD.encode(format!("{name}{password}")));
            prop_assert_eq!(basic_name(&header), Ok(Some(name)));
        }

        #[test]
        fn a_broken_header_never_means_the_default_user(rest in ".{0,12}") {
            prop_assert_ne!(basic_name(&format!("Basic {rest}")), Ok(None));
        }
    }

    #[test]
    fn a_path_starts_at_the_folder_or_the_home() {
        let user = User { name: "a".into(), home: "/home/a".into(), folder: "/app".into(), other: None };
        let paths =
            ["", "./b/", "~", "~/b", "~b", "/b//c"].map(|path| user.resolve(path).display().to_string());
        assert_eq!(paths, ["/app", "/app/b", "/home/a", "/home/a/b", "/app/~b", "/b/c"]);
    }
}
