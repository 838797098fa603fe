//! The Python client, the OpenAPI description and the sandbox example. The checks are in `clients/python/tests`.

use tokio::process::Command;

use crate::prelude::*;

fn interpreter(args: &[&str]) -> Command {
    let mut command = Command::new(python());
    command.args(args).current_dir(format!("{}/clients/python", cluster::ROOT)).kill_on_drop(true);
    command
}

async fn succeed(command: &mut Command) {
    let output = command.output().await.unwrap();
    println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "Python ended with {}", output.status);
}

#[test]
fn the_installed_wheel_passes_its_tests() {
    Scenario::PLAIN.run(async |stack| {
        let (wheels, site) = (stack.folder.join("wheels"), stack.folder.join("site"));
        let offline = ["--quiet", "--no-deps", "--no-index", "--no-cache-dir", "--disable-pip-version-check"];
        let mut build = interpreter(&["-m", "pip", "wheel", "--no-build-isolation", "."]);
        succeed(build.args(offline).arg("--wheel-dir").arg(&wheels)).await;
        let wheel = std::fs::read_dir(wheels).unwrap().next().unwrap().unwrap().path();
        let mut install = interpreter(&["-m", "pip", "install", "--target"]);
        succeed(install.arg(&site).args(offline).arg(wheel)).await;

        let (address, port) = (format!("127.0.0.1:{}", free_port()), free_port());
        let (previews, base) = (format!("127.0.0.1:{port}"), format!("http://localhost:{port}"));
        let flags = ["--listen", &address, "--preview-listen", &previews, "--preview-url", &base];
        let _gateway = stack.adapter("gateway", &flags).await;
        let mut pytest = interpreter(&["-B", "-m", "pytest", "-p", "no:cacheprovider", "--basetemp"]);
        pytest.arg(stack.folder.join("pytest")).env("PYTHONPATH", site).envs([
            ("WARMPOD_URL", stack.urls[0].as_str()),
            ("WARMPOD_TOKEN", &stack.token),
            ("WARMPOD_NAMESPACE", stack.namespace()),
            ("GATEWAY_URL", &format!("http://{address}")),
            ("SERVER_IMAGE", cluster::IMAGE),
            ("SANDBOX_IMAGE", sandbox_image()),
        ]);
        succeed(&mut pytest).await;
    });
}
