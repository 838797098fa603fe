//! Carries out the migration of [`ephemeral`] volumes.

use super::Sandboxes;
use crate::api::Fault;
use crate::object::Kind;
use crate::rules::ephemeral;
use crate::rules::sandbox::State;

impl Sandboxes {
    pub(super) async fn migrate(&self, state: &mut State) -> Result<(), Fault> {
        let (api, sandbox) = (&self.0.api, state.sandbox.clone());
        let warm_pool = state.pod.as_ref().and_then(|pod| pod.owner(Kind::WarmPool));
        let Some((warm_pool, _)) = warm_pool.filter(|_| ephemeral::is_due(&sandbox)) else { return Ok(()) };
        let mut kept = Vec::new();
        for name in ephemeral::volume_names(&sandbox) {
            let Some(volume) = api.get(Kind::Volume, sandbox.namespace(), &name).await? else { continue };
            if let Some(patch) = ephemeral::shared(&volume, &sandbox) {
                api.patch(Kind::Volume, &volume, patch).await?;
                kept.push(name);
            }
        }
        let migrated =
            api.patch(Kind::Sandbox, &sandbox, ephemeral::migrated(&sandbox, warm_pool, &kept)).await?;
        state.put(Kind::Sandbox, migrated);
        Ok(())
    }
}
