//! A team's shared cache: a real sccache in front of a real Redis, on loopback.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::support::*;

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn free_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string()
}

fn serve(mut command: std::process::Command, port: &str) -> Server {
    let server = Server(command.stdout(Stdio::null()).spawn().unwrap());
    let is_up = |_| {
        std::thread::sleep(Duration::from_millis(50));
        TcpStream::connect(format!("127.0.0.1:{port}")).is_ok()
    };
    assert!((0..600).any(is_up), "{command:?} did not start");
    server
}

#[test]
fn a_second_checkout_gets_its_cubins_from_redis() {
    let (sccache, redis_port, host) =
        (crate::tool("conda/bin/sccache"), free_port(), Sandbox::new("redis"));
    let _redis = serve(
        host.command(
            crate::tool("conda/bin/redis-server"),
            &["--bind", "127.0.0.1", "--port", &redis_port, "--save", ""],
        ),
        &redis_port,
    );
    for release in ["13.0", "13.5"] {
        let results = ["team-a", "team-b"].map(|name| {
            let (sandbox, port) = (Sandbox::new(name), free_port());
            sandbox
                .cuda(release)
                .set("SCCACHE_REDIS_ENDPOINT", format!("redis://127.0.0.1:{redis_port}"))
                .set("SCCACHE_SERVER_PORT", &port);
            let mut server = sandbox.command(&sccache, &[]);
            server.env("SCCACHE_START_SERVER", "1").env("SCCACHE_NO_DAEMON", "1");
            let _server = serve(server, &port);
            sandbox.set("RUSTC_WRAPPER", &sccache).write("k.cu", K);
            for output in ["fatbin", "static-lib"] {
                let built = sandbox
                    .compile("80 90", &["k.cu", "--output", output])
                    .ok()
                    .never_says("launcher")
                    .json();
                assert_eq!(built["builds"][0]["artifacts"][0]["checked_by"], "cuobjdump");
            }
            let stats =
                sandbox.run(&sccache, &["--show-stats", "--stats-format", "json"]).ok().json();
            let count = |outcome: &str, kind: &str| {
                stats["stats"][outcome]["counts"][kind].as_u64().unwrap_or(0)
            };
            let counts = [
                count("cache_hits", "PTX"),
                count("cache_hits", "CUBIN"),
                count("cache_misses", "PTX") + count("cache_misses", "CUBIN"),
            ];
            (counts, snapshot(&sandbox.path("out")))
        });
        assert_eq!((results[0].0, results[1].0), ([0, 0, 6], [4, 2, 0]), "CUDA {release}");
        assert!(results[0].1 == results[1].1);
    }
}
