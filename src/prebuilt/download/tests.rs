//! The real curl, against a server on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::sys::files::children;

const CONTENT: &[u8] = b"0123456789";

fn pin() -> Pin {
    Pin { hash: Digest::of(CONTENT), size: CONTENT.len() as u64 }
}

/// Gives every request the same answer.
struct Mock {
    url: String,
    requests: Arc<AtomicUsize>,
}

impl Mock {
    /// With `stalls`, it keeps each connection open afterwards.
    fn start(answer: &str, stalls: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let requests = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&requests);
        let answer = answer.to_owned();
        std::thread::spawn(move || {
            let mut open = Vec::new();
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                count.fetch_add(1, Ordering::SeqCst);
                let _ = stream.write_all(answer.as_bytes());
                if stalls {
                    open.push(stream);
                }
            }
        });
        Self { url, requests }
    }

    fn good() -> Self {
        Self::start("HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n0123456789", false)
    }

    fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }
}

fn env(home: &Path, more: &[(&str, &str)]) -> Env {
    let path = std::env::var("PATH").unwrap();
    let base = [("PATH", path.as_str()), ("GPU_BUILD_HOME", home.to_str().unwrap())];
    Env::from_pairs(base.iter().chain(more).copied())
}

/// All that is in the folder of downloads, but for locks.
fn kept(home: &Path) -> Vec<PathBuf> {
    let mut files = children(&home.join("prebuilt"));
    files.retain(|file| file.extension().is_none());
    files
}

#[test]
fn each_fault_of_a_file_is_named_and_nothing_is_kept() {
    for (answer, says) in [
        ("404 Not Found\r\nContent-Length: 0\r\n\r\n", "error: 404"),
        ("200 OK\r\nContent-Length: 10\r\n\r\n01234", "cut short, at 5 of the recorded 10 bytes"),
        ("200 OK\r\nContent-Length: 5\r\n\r\n01234", "cut short, at 5 of the recorded 10 bytes"),
        ("200 OK\r\nContent-Length: 10\r\n\r\n012345678X", "it was altered"),
        ("200 OK\r\nContent-Length: 11\r\n\r\n0123456789X", "larger than the recorded 10 bytes"),
        (&format!("200 OK\r\n\r\n{}", "0123456789".repeat(99_999)), "larger than the recorded"),
        ("302 Found\r\nLocation: file:///absent\r\n\r\n", "\"file\""),
    ] {
        let home = tempfile::tempdir().unwrap();
        let server = Mock::start(&format!("HTTP/1.1 {answer}"), false);
        let error = fetch(pin(), Some(&server.url), &env(home.path(), &[])).unwrap_err().message;
        assert!(error.contains(says) && error.contains(&server.url), "{error}");
        assert_eq!(kept(home.path()).len(), 0);
    }
}

#[test]
fn a_stalled_server_is_waited_for_only_once() {
    for answer in ["", "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n01234"] {
        let home = tempfile::tempdir().unwrap();
        let env = env(home.path(), &[("CARGO_HTTP_TIMEOUT", "1")]);
        let server = Mock::start(answer, true);
        for pin in [pin(), Pin { hash: Digest::of("another"), size: 7 }] {
            let error = fetch(pin, Some(&server.url), &env).unwrap_err().message;
            assert!(error.contains("the server stalled for 1 s"), "{error}");
        }
        assert_eq!((server.requests(), kept(home.path()).len()), (1, 0));
    }
}

#[test]
fn an_offline_build_takes_only_what_is_here() {
    let home = tempfile::tempdir().unwrap();
    let server = Mock::good();
    let offline = env(home.path(), &[("CARGO_NET_OFFLINE", "true")]);
    let error = fetch(pin(), Some(&server.url), &offline).unwrap_err().to_string();
    assert!(error.contains("Cargo is offline") && error.contains("gpu-build fetch"), "{error}");
    assert_eq!(server.requests(), 0);

    fetch(pin(), Some(&server.url), &env(home.path(), &[])).unwrap();
    assert_eq!(fetch(pin(), Some(&server.url), &offline).unwrap().1, CONTENT);

    let elsewhere = home.path().join("my [files]");
    fs::rename(home.path().join("prebuilt"), &elsewhere).unwrap();
    let url = format!(" FILE://{}/ ", elsewhere.display());
    assert_eq!(fetch(pin(), Some(&url), &offline).unwrap().1, CONTENT);
}

#[test]
fn builds_share_one_download_and_repair_a_damaged_one() {
    let home = tempfile::tempdir().unwrap();
    let env = env(home.path(), &[]);
    let server = Mock::good();
    let get = || assert_eq!(fetch(pin(), Some(&server.url), &env).unwrap().1, CONTENT);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(get);
        }
    });
    assert_eq!((server.requests(), kept(home.path()).len()), (1, 1));
    fs::write(&kept(home.path())[0], "012345678X").unwrap();
    get();
    assert_eq!(server.requests(), 2);
}

#[test]
fn the_mirror_comes_first_and_may_fail() {
    let redirect = format!("HTTP/1.1 302 Found\r\nLocation: {}\r\n\r\n", Mock::good().url);
    let altered = "HTTP/1.1 200 OK\r\n\r\n012345678X";
    for (answer, requests_to_origin) in [(redirect.as_str(), 0), (altered, 1)] {
        let home = tempfile::tempdir().unwrap();
        let mirror = Mock::start(answer, false);
        let origin = Mock::good();
        let env = env(home.path(), &[(MIRROR_VARIABLE, &mirror.url)]);
        assert_eq!(fetch(pin(), Some(&origin.url), &env).unwrap().1, CONTENT);
        assert_eq!((mirror.requests(), origin.requests()), (1, requests_to_origin));
    }
}

#[test]
fn a_bad_address_or_a_missing_curl_is_named_without_the_password() {
    let home = tempfile::tempdir().unwrap();
    let without_curl = env(home.path(), &[("PATH", "/absent")]);
    let with_password = Mock::good().url.replace("//", "//me:secret@");
    for (url, says) in [
        (Some(with_password.as_str()), "curl is not on PATH"),
        (Some("me:secret@127.0.0.1/v1"), "is not the URL of a folder"),
        (Some("http://127.0.0.1/v1?sig=secret"), "leave out any `?`"),
        (Some("-o/tmp/file"), "is not the URL of a folder"),
        (None, "has no `prebuilt-url`"),
    ] {
        let error = fetch(pin(), url, &without_curl).unwrap_err().to_string();
        assert!(error.contains(says) && !error.contains("secret"), "{error}");
    }
}
