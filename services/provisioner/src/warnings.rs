//! Reads the kubelet's Events about a pod that is slow to start. Some causes show nowhere else.

use k8s_openapi::api::core::v1::Event;
use kube::Api;
use kube::api::ListParams;
use warmpod_model::{Fact, Pod};
use warmpod_runtime::kubernetes::call;

use crate::pods::PodWriter;

impl PodWriter {
    pub async fn read_warning(self, pod: Pod) {
        let api: Api<Event> = Api::namespaced(self.client.clone(), &pod.namespace);
        let fields = format!("involvedObject.uid={},source=kubelet", pod.uid().unwrap_or_default());
        match call(api.list(&ListParams::default().fields(&fields))).await {
            Ok(events) => {
                self.record(&pod, Fact::Warned { cause: warmpod_crd::warning(&events.items) }).await
            }
            Err(error) => tracing::warn!(pod = pod.name, %error, "cannot read why a pod is slow to start"),
        }
    }
}
