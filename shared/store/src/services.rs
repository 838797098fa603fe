//! Which pod each of a shared pool's Services belongs to. A plan changes it, under the pool's lock.

use sqlx::PgConnection;
use warmpod_model::{Pod, ServiceKind};

use crate::{Result, Store};

/// A Service as Kubernetes has it.
pub struct FoundService {
    pub name: String,
    pub headless: bool,
    /// The pod that it selects.
    pub pod: String,
}

/// Records the Services of new pods.
pub(crate) async fn give(db: &mut PgConnection, pods: &[Pod]) -> sqlx::Result<()> {
    for (pod, service) in
        pods.iter().filter(|pod| pod.is_shared()).filter_map(|pod| Some((pod, pod.service.as_ref()?)))
    {
        let query = sqlx::query!(
            "INSERT INTO services (pool_uid, name, headless, pod, given_at) VALUES ($1, $2, $3, $4, now())
             ON CONFLICT (pool_uid, name) DO UPDATE SET pod = $4, given_at = now()",
            pod.pool_uid,
            service.name,
            service.kind == ServiceKind::Headless,
            pod.name,
        );
        query.execute(&mut *db).await?;
    }
    Ok(())
}

pub(crate) async fn doom(db: &mut PgConnection, pool_uid: &str, names: &[String]) -> sqlx::Result<()> {
    if !names.is_empty() {
        let query = sqlx::query!(
            "UPDATE services SET doomed = true WHERE pool_uid = $1 AND name = ANY($2) AND NOT doomed",
            pool_uid,
            names,
        );
        query.execute(db).await?;
    }
    Ok(())
}

impl Store {
    /// To be called once a doomed Service is deleted.
    pub async fn forget_service(&self, pool_uid: &str, name: &str) -> Result<()> {
        let query =
            sqlx::query!("DELETE FROM services WHERE pool_uid = $1 AND name = $2 AND doomed", pool_uid, name);
        call!(self, |db| query.execute(db).await.map(drop))
    }

    /// Gives a row to each Service that has none, as after a loss of data.
    pub async fn adopt_services(&self, pool_uid: &str, found: &[FoundService]) -> Result<()> {
        let query = sqlx::query!(
            "INSERT INTO services (pool_uid, name, headless, pod, given_at)
             SELECT $1, *, now() FROM unnest($2::text[], $3::boolean[], $4::text[]) ON CONFLICT DO NOTHING",
            pool_uid,
            Vec::from_iter(found.iter().map(|service| service.name.as_str())) as _,
            Vec::from_iter(found.iter().map(|service| service.headless)) as _,
            Vec::from_iter(found.iter().map(|service| service.pod.as_str())) as _,
        );
        call!(self, |db| query.execute(db).await.map(drop))
    }
}
