//! The real curl, against a server on the loopback interface.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

const CONTENT: &[u8] = b"0123456789";
const GOOD: &str = "200 OK\r\nContent-Length: 10\r\n\r\n0123456789";

struct Mock {
    url: String,
    requests: Arc<AtomicUsize>,
}

impl Mock {
    /// Gives the answers in turn, and then the last one again. With `stalls`, it keeps each
    /// connection open afterwards.
    fn start(answers: &[&str], stalls: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let requests = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&requests);
        let answers = Vec::from_iter(answers.iter().map(|answer| format!("HTTP/1.1 {answer}")));
        std::thread::spawn(move || {
            let mut open = Vec::new();
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let turn = count.fetch_add(1, Ordering::SeqCst).min(answers.len() - 1);
                let _ = stream.write_all(answers[turn].as_bytes());
                if stalls {
                    open.push(stream);
                }
            }
        });
        Self { url, requests }
    }

    fn good() -> Self {
        Self::start(&[GOOD], false)
    }

    fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }
}

/// A machine's home folder, which is curl's too.
struct Home(tempfile::TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn fetch(&self, url: &str, variables: &[(&str, &str)]) -> Result<()> {
        self.fetch_named("abc", Some(url), variables)
    }

    fn fetch_named(&self, name: &str, url: Option<&str>, variables: &[(&str, &str)]) -> Result<()> {
        let look_up = |name: &str| match variables.iter().find(|(own, _)| *own == name) {
            Some((_, value)) => Some(OsString::from(value)),
            None if name.ends_with("_HOME") => Some(self.0.path().into()),
            None => None,
        };
        let pin = Pin { name, size: 10, is_intact: &|bytes| bytes == CONTENT };
        let (path, bytes) = fetch(&pin, url, &Env::new(&look_up))?;
        assert!(bytes == CONTENT && fs::read(path).unwrap() == CONTENT);
        Ok(())
    }

    /// All that is in the folder of downloads, but for locks.
    fn kept(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.0.path().join("prebuilt")).unwrap();
        let paths = entries.map(|entry| entry.unwrap().path());
        paths.filter(|path| path.extension() != Some("lock".as_ref())).collect()
    }
}

fn with_large_page(head: &str) -> String {
    format!("{head}\r\nContent-Length: 5000\r\n\r\n{}", "x".repeat(5000))
}

#[test]
fn each_fault_of_a_file_is_named_and_nothing_is_kept() {
    for (answer, says) in [
        (with_large_page("404 Not Found").as_str(), "error: 404"),
        ("200 OK\r\nContent-Length: 10\r\n\r\n01234", "cut short, at 5 of the recorded 10 bytes"),
        ("200 OK\r\nContent-Length: 5\r\n\r\n01234", "cut short, at 5 of the recorded 10 bytes"),
        ("200 OK\r\nContent-Length: 10\r\n\r\n012345678X", "it was altered"),
        ("200 OK\r\nContent-Length: 11\r\n\r\n0123456789X", "larger than the recorded 10 bytes"),
        (&format!("200 OK\r\n\r\n{}", "0123456789".repeat(99_999)), "larger than the recorded"),
        ("302 Found\r\nLocation: file:///absent\r\n\r\n", "\"file\""),
    ] {
        let home = Home::new();
        let server = Mock::start(&[answer], false);
        let error = home.fetch(&server.url, &[("CARGO_NET_RETRY", "0")]).unwrap_err().message;
        assert!(error.contains(says) && error.contains(&server.url), "{error}");
        assert_eq!(home.kept().len(), 0);
    }
}

#[test]
fn only_a_fault_that_may_pass_is_retried_and_as_often_as_cargo_would() {
    let busy = "503 Busy\r\n\r\n";
    for (answers, retries, is_fetched, requests) in [
        (&[busy, GOOD][..], "", true, 2),
        (&["429 Slow\r\n\r\n", GOOD], "", true, 2),
        (&["200 OK\r\nContent-Length: 10\r\n\r\n01234", GOOD], "", true, 2),
        (&[busy], "1", false, 2),
        (&["404 No\r\n\r\n", GOOD], "", false, 1),
    ] {
        let server = Mock::start(answers, false);
        let result = Home::new().fetch(&server.url, &[("CARGO_NET_RETRY", retries)]);
        assert_eq!((result.is_ok(), server.requests()), (is_fetched, requests), "{answers:?}");
    }
}

#[test]
fn a_stalled_server_is_waited_for_only_once() {
    for answer in ["", "200 OK\r\nContent-Length: 10\r\n\r\n01234"] {
        let home = Home::new();
        let server = Mock::start(&[answer], true);
        for name in ["one", "another"] {
            let result = home.fetch_named(name, Some(&server.url), &[("CARGO_HTTP_TIMEOUT", "1")]);
            let error = result.unwrap_err().message;
            assert!(error.contains("the server stalled for 1 s"), "{error}");
        }
        assert_eq!((server.requests(), home.kept().len()), (1, 0));
    }
}

#[test]
fn an_offline_build_takes_only_what_is_here() {
    let home = Home::new();
    let server = Mock::good();
    let offline = [("CARGO_NET_OFFLINE", "true")];
    let error = home.fetch(&server.url, &offline).unwrap_err().to_string();
    assert!(error.contains("Cargo is offline") && error.contains("gpu-build fetch"), "{error}");
    assert_eq!(server.requests(), 0);

    home.fetch(&server.url, &[]).unwrap();
    home.fetch(&server.url, &offline).unwrap();

    let elsewhere = home.0.path().join("my \"[files]\"");
    fs::rename(home.0.path().join("prebuilt"), &elsewhere).unwrap();
    home.fetch(&format!(" FILE://{}/ ", elsewhere.display()), &offline).unwrap();
}

#[test]
fn builds_share_one_download_and_repair_a_damaged_one() {
    let home = Home::new();
    let server = Mock::good();
    let get = || home.fetch(&server.url, &[]).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(get);
        }
    });
    assert_eq!((server.requests(), home.kept().len()), (1, 1));
    fs::write(&home.kept()[0], "012345678X").unwrap();
    get();
    assert_eq!(server.requests(), 2);
}

#[test]
fn the_mirror_comes_first_and_may_fail() {
    let redirect = with_large_page(&format!("302 Found\r\nLocation: {}", Mock::good().url));
    for (answer, requests_to_origin) in [(redirect.as_str(), 0), ("200 OK\r\n\r\n012345678X", 1)] {
        let mirror = Mock::start(&[answer], false);
        let origin = Mock::good();
        Home::new().fetch(&origin.url, &[(MIRROR_VARIABLE, &mirror.url)]).unwrap();
        assert_eq!((mirror.requests(), origin.requests()), (1, requests_to_origin));
    }
}

#[test]
fn the_proxy_is_cargos_or_else_that_of_a_curlrc_which_cannot_add_to_the_file() {
    let [origin, cargos, curls] = [(); 3].map(|()| Mock::good());
    for variables in [&[("CARGO_HTTP_PROXY", cargos.url.as_str())][..], &[]] {
        let home = Home::new();
        let options = format!("-w \"%{{http_code}}\"\n-i\n-v\nnoproxy = none\n-x {}\n", curls.url);
        fs::write(home.0.path().join(".curlrc"), options).unwrap();
        home.fetch(&origin.url, variables).unwrap();
    }
    assert_eq!([origin, cargos, curls].map(|server| server.requests()), [0, 1, 1]);
}

#[test]
fn a_fault_on_this_side_gets_advice_that_works_and_shows_no_password() {
    let home = Home::new();
    let with_password = Mock::good().url.replace("//", "//me:secret@");
    // This port is open but never answers, and curl reads its list of authorities first.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let secure = format!("https://{}", silent.local_addr().unwrap());
    let place = home.0.path().join("prebuilt/abc").display().to_string();
    for (url, variable, says) in [
        (Some(with_password.as_str()), "PATH", ["install curl", &place]),
        (Some(&secure), "CARGO_HTTP_CAINFO", ["/absent", "set CARGO_HTTP_CAINFO"]),
        (Some("me:secret@127.0.0.1/v1"), "", ["is not the URL of a folder", "https://"]),
        (Some("http://127.0.0.1/v1?sig=secret"), "", ["`prebuilt-url`", "leave out any `?`"]),
        (None, "", ["has no `prebuilt-url`", MIRROR_VARIABLE]),
    ] {
        let error = home.fetch_named("abc", url, &[(variable, "/absent")]).unwrap_err().to_string();
        assert!(says.iter().all(|part| error.contains(part)), "{error}");
        assert!(!error.contains("secret") && !error.contains("gpu-build fetch"), "{error}");
    }
}
