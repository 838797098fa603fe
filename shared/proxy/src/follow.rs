//! Following the leases that callers hold themselves.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::shared::Shared;
use crate::tenancy::Tenancy;
use crate::{Error, Leased, Proxy};

/// A lease is looked up afresh after this, unless a call is in flight just then.
const FOLLOW_FOR: Duration = Duration::from_secs(30);

impl Proxy {
    /// Finds a lease, ended or not. Whether a caller may use it is for the caller of this to check.
    pub async fn lease(&self, namespace: &str, id: &str) -> Result<Leased, Error> {
        let is_current = |known: &&Leased| {
            known.lease().namespace == namespace && known.0.standing().is_usable(Instant::now())
        };
        if let Some(known) = self.0.followed.lock().get(id).filter(is_current) {
            return Ok(known.clone());
        }
        let client = self.0.client.in_namespace(namespace);
        let found = Leased(Arc::new(Tenancy::new(client.get(id).await?, false, self.0.settings)));
        if found.check().is_ok() {
            let mut followed = self.0.followed.lock();
            if let Some(known) = followed.get(&found.lease().id).filter(is_current) {
                return Ok(known.clone());
            }
            followed.insert(found.lease().id.clone(), found.clone());
            tokio::spawn(follow(self.0.clone(), found.0.clone()));
        }
        Ok(found)
    }
}

async fn follow(shared: Arc<Shared>, tenancy: Arc<Tenancy>) {
    let (client, id) = (shared.client.in_namespace(&tenancy.lease.namespace), &tenancy.lease.id);
    // Under the lock, so that no call picks the lease up as it stops being followed.
    let drop_if = |condition: &dyn Fn(usize) -> bool| {
        let mut followed = shared.followed.lock();
        let listed = followed.get(id).is_some_and(|known| Arc::ptr_eq(&known.0, &tenancy));
        let over = condition(Arc::strong_count(&tenancy) - 1 - usize::from(listed));
        if over && listed {
            followed.remove(id);
        }
        over
    };
    let unused = async {
        loop {
            tokio::time::sleep(FOLLOW_FOR).await;
            if drop_if(&|calls| calls == 0) {
                break;
            }
        }
    };
    tokio::select! {
        never = tenancy.follow(&client, &shared.watches, || ()) => match never {},
        () = tenancy.until(|it| it.ended) => { drop_if(&|_| true); }
        () = unused => {}
    }
}
