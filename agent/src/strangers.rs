//! Connections that have shown no token. There are only so many, and a new one closes the oldest: were it refused,
//! whoever had filled the room would keep the holder out.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use tokio::task::AbortHandle;

use crate::work;

/// The open connections that have shown a token, and so are strangers no more.
static ADMITTED: AtomicUsize = AtomicUsize::new(0);

pub struct Strangers {
    limit: usize,
    /// By the order of their coming.
    tasks: Mutex<BTreeMap<u64, AbortHandle>>,
}

/// A connection's place among the strangers, which it gives up when it ends.
pub struct Place {
    strangers: &'static Strangers,
    number: u64,
    is_admitted: AtomicBool,
}

impl Strangers {
    pub const fn at_most(limit: usize) -> Strangers {
        Strangers { limit, tasks: Mutex::new(BTreeMap::new()) }
    }

    /// `number` is higher than any before.
    pub fn serve<F>(&'static self, number: u64, serve: impl FnOnce(Place) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let task = work::spawn_lasting(serve(Place { strangers: self, number, is_admitted: false.into() }));
        let mut tasks = self.tasks.lock().unwrap();
        tasks.insert(number, task);
        if tasks.len() > self.limit
            && let Some((_, oldest)) = tasks.pop_first()
        {
            oldest.abort();
        }
    }
}

impl Place {
    /// Gives the connection's task, the first time.
    pub fn admit(&self) -> Option<AbortHandle> {
        if !self.is_admitted.swap(true, Ordering::SeqCst) {
            ADMITTED.fetch_add(1, Ordering::SeqCst);
        }
        self.leave()
    }

    fn leave(&self) -> Option<AbortHandle> {
        self.strangers.tasks.lock().unwrap().remove(&self.number)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.leave();
        ADMITTED.fetch_sub((*self.is_admitted.get_mut()).into(), Ordering::SeqCst);
    }
}

pub fn admitted() -> usize {
    ADMITTED.load(Ordering::SeqCst)
}

pub fn is_from_pod(peer: IpAddr, local: IpAddr) -> bool {
    peer == local || [peer, local].iter().any(|address| address.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pods_own_address_is_no_way_to_pass_for_an_outsider() {
        let judge = |peer: &str, local: &str| is_from_pod(peer.parse().unwrap(), local.parse().unwrap());
        let pod = "::ffff:10.0.0.7";
        assert!(judge(pod, pod) && judge("::ffff:127.0.0.9", pod) && judge(pod, "::ffff:127.0.0.1"));
        assert!(judge("::1", "::1") && !judge("::ffff:10.0.0.8", pod));
    }
}
