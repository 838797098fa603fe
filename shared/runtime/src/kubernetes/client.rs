//! Puts a client together from a way to the API server, TLS and the user's credentials.

use anyhow::{Context, bail};
use http::header::AUTHORIZATION;
use http::{Request, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use tower::{BoxError, Service, ServiceBuilder};

use super::credentials::{Credentials, explain};

/// It does not retry, since its callers do, at their own pace and with fresh state. Only connecting has a time limit:
/// calls have their own deadlines, and a tunnel may be held up by its reader for any time.
///
/// No error quotes the proxy's URL, which may hold a password.
pub fn build(config: &kube::Config, proxy: Option<&str>) -> anyhow::Result<kube::Client> {
    let credentials = Credentials::load(config)?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let Some(url) = proxy else { return over(tcp, config, credentials) };
    let proxy = Matcher::builder().all(url.to_owned()).build().intercept(&config.cluster_url);
    let proxy =
        proxy.context("the proxy in HTTPS_PROXY, HTTP_PROXY or the kubeconfig is not a usable URL")?;
    match proxy.uri().scheme_str() {
        Some("http" | "https") => {
            let mut tunnel =
                Tunnel::new(proxy.uri().clone(), with_tls(tcp, config, credentials.tls.clone())?);
            if let Some(credentials) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            over(tunnel, config, credentials)
        }
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            over(socks, config, credentials)
        }
        _ => bail!("the proxy for the API server must be http://, https:// or socks5://"),
    }
}

fn with_tls<C>(
    connector: C,
    config: &kube::Config,
    tls: rustls::ClientConfig,
) -> anyhow::Result<HttpsConnector<C>> {
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().context("the kubeconfig's tls-server-name is not a host's name")?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(builder.enable_http1().wrap_connector(connector))
}

fn over<C>(connector: C, config: &kube::Config, credentials: Credentials) -> anyhow::Result<kube::Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let mut connector = TimeoutConnector::new(with_tls(connector, config, credentials.tls)?);
    connector.set_connect_timeout(config.connect_timeout);
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(connector);
    let plugin = config.auth_info.exec.clone();
    let service = ServiceBuilder::new()
        // The plugin runs again when its token expires.
        .map_err(move |error: BoxError| match error.downcast() {
            Ok(error) => explain(*error, plugin.as_ref()).into(),
            Err(other) => other,
        })
        .layer(config.base_uri_layer())
        .option_layer(credentials.header)
        .map_request(move |mut request: Request<Body>| {
            if let Some(file) = &credentials.token_file {
                request.headers_mut().insert(AUTHORIZATION, file.header());
            }
            request
        })
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, &config.default_namespace))
}
