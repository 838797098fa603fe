//! Whether a caller's lease is in use through the proxy, and whether its holder so wants it renewed.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::watch;
use warmpod_client::Token;

#[derive(Default)]
pub struct Usage {
    activity: watch::Sender<Activity>,
    /// The one that came with the latest call.
    token: Mutex<Option<String>>,
    /// By a call that renews nothing.
    was_visited: AtomicBool,
}

#[derive(Default)]
struct Activity {
    calls: usize,
    /// A call has ended since the last renewal began, or that renewal failed.
    is_owed: bool,
}

impl Activity {
    fn wants_renewal(&self) -> bool {
        self.calls > 0 || self.is_owed
    }
}

impl Usage {
    pub fn begin_call(&self) {
        self.activity.send_modify(|it| it.calls += 1);
    }

    pub fn end_call(&self) {
        self.activity.send_modify(|it| (it.calls, it.is_owed) = (it.calls - 1, true));
    }

    pub fn end_visit(&self) {
        self.was_visited.store(true, Ordering::SeqCst);
    }

    /// Whether a visit has ended since this was last asked.
    pub fn take_visited(&self) -> bool {
        self.was_visited.swap(false, Ordering::SeqCst)
    }

    pub fn set_owed(&self, is_owed: bool) {
        self.activity.send_modify(|it| it.is_owed = is_owed);
    }

    pub fn wants_renewal(&self) -> bool {
        self.activity.borrow().wants_renewal()
    }

    pub async fn until_renewal_is_wanted(&self) {
        // It fails only without a sender, and this has one.
        let _ = self.activity.subscribe().wait_for(Activity::wants_renewal).await;
    }

    pub fn token(&self) -> Option<Token> {
        self.token.lock().clone().map(Token::Value)
    }

    pub fn set_token(&self, token: Option<&str>) {
        let mut known = self.token.lock();
        if known.as_deref() != token {
            *known = token.map(String::from);
        }
    }
}
