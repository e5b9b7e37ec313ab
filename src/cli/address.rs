//! A service's address, as people type and paste it.

use std::fmt;
use std::net::Ipv6Addr;

use ureq::http::Uri;

/// The one in every example.
const DEFAULT_PORT: u16 = 9464;
const ROUTES: [&str; 4] = ["/pools", "/pools.json", "/pools.txt", "/metrics"];

/// It prints as the URL that the routes are under, with no slash at its end.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Address {
    scheme: &'static str,
    host: String,
    port: Option<u16>,
    prefix: String,
}

impl Address {
    pub(super) fn parse(typed: &str) -> Result<Self, String> {
        refuse_password(typed)?;
        let text = typed.trim().trim_matches(['"', '\'', '<', '>']);
        let text = text.split(['?', '#']).next().unwrap_or_default();
        let (scheme, rest) = text.split_once("://").map_or((None, text), |(scheme, rest)| (Some(scheme), rest));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let refuse = |why: &str| format!("{typed:?} is not an address: {why}");
        let (host, port) = match authority.rsplit_once(':') {
            _ if authority.is_empty() => return Err(refuse("write HOST, HOST:PORT or a URL")),
            _ if authority.parse::<Ipv6Addr>().is_ok() => (format!("[{authority}]"), None),
            Some((host, port)) if !authority.ends_with(']') => (host.to_lowercase(), Some(port)),
            _ if authority.bytes().all(|byte| byte.is_ascii_digit()) => (String::new(), Some(authority)),
            _ => (authority.to_lowercase(), None),
        };
        let number = |port: &str| port.parse().ok().filter(|&port| port > 0);
        let port =
            port.map(|port| number(port).ok_or_else(|| refuse("its port must be from 1 to 65535"))).transpose()?;
        let (scheme, port) = match scheme.map(str::to_lowercase).as_deref() {
            None if port == Some(443) => ("https", port),
            None => ("http", port.or(Some(DEFAULT_PORT))),
            Some("http") => ("http", port),
            Some("https") => ("https", port),
            Some(_) => return Err(refuse("it must begin with http:// or https://, or with the host")),
        };
        // People copy the address that a server says it listens on, and only a loopback name counts as local there.
        let host = match &*host {
            "" => "localhost",
            "0.0.0.0" => "127.0.0.1",
            "[::]" => "[::1]",
            host => host,
        };
        let path = path.trim_end_matches('/');
        let prefix = ROUTES.iter().find_map(|route| path.strip_suffix(route)).unwrap_or(path);
        let address = Self { scheme, host: host.to_owned(), port, prefix: prefix.to_owned() };
        address.to_string().parse::<Uri>().map_err(|error| refuse(&error.to_string()))?;
        Ok(address)
    }

    /// An argument may hold several, as a variable or another command's output does. Each is listed once.
    pub(super) fn parse_all(arguments: &[String]) -> Result<Vec<Self>, String> {
        let words = arguments.iter().flat_map(|argument| argument.split(|c: char| c == ',' || c.is_whitespace()));
        // Before any other error can repeat the part of a password that a comma has cut off.
        words.clone().try_for_each(refuse_password)?;
        let mut all = Vec::new();
        for word in words.filter(|word| !word.is_empty()) {
            let address = Self::parse(word)?;
            if !all.contains(&address) {
                all.push(address);
            }
        }
        if all.is_empty() { Err("the list of addresses is empty".into()) } else { Ok(all) }
    }
}

/// A password may hold any sign, so an `@` is taken for its end unless it is in the query or fragment of one of the routes.
fn refuse_password(typed: &str) -> Result<(), String> {
    let before = typed.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
    if before.contains('@') || typed.contains('@') && !ROUTES.iter().any(|route| before.ends_with(route)) {
        // It is not repeated, since it may hold the token.
        return Err("an address has a user or a password in it: put the token in GLASSPOOL_TOKEN, and write any other `@` as %40".into());
    }
    Ok(())
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.port.map_or_else(String::new, |port| format!(":{port}"));
        write!(f, "{}://{}{port}{}", self.scheme, self.host, self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_reads_the_same_however_it_is_typed() {
        let cases: [(&str, &[&str]); 8] = [
            (
                "http://localhost:9464",
                &["localhost", "9464", ":9464", " LocalHost:9464/ ", "'HTTP://localhost:9464/pools/'"],
            ),
            (
                "http://web-1:80/internal",
                &["web-1:80/internal/", "<http://web-1:80/internal/pools#pool=a@b&episode=1>"],
            ),
            ("http://web:81", &["web:81/metrics", "web:81/pools.txt", "web:81/pools.json?history=db"]),
            ("https://shop.example/pools", &["https://shop.example/pools/pools"]),
            ("https://shop.example:443", &["shop.example:443"]),
            ("http://[::1]:9464", &["::1", "[::1]", "[::1]:9464", "[::]:9464"]),
            ("http://127.0.0.1:8080", &["0.0.0.0:8080"]),
            ("http://web/mypools", &["http://web/mypools"]),
        ];
        for (expected, spellings) in cases {
            for typed in spellings {
                assert_eq!(
                    Address::parse(typed).map(|address| address.to_string()).as_deref(),
                    Ok(expected),
                    "{typed}"
                );
            }
        }
        let list = Address::parse_all(&["a:1, b:2\na:1".into(), "c".into()]).unwrap();
        assert_eq!(Vec::from_iter(list.iter().map(|address| &*address.host)), ["a", "b", "c"]);
    }

    #[test]
    fn what_is_no_address_is_refused_with_the_cause_and_no_password_is_repeated() {
        let cases = [
            ("web:99999", "port"),
            ("web:http", "port"),
            ("http:/web", "port"),
            ("ftp://web", "http://"),
            ("/var/lib/pools", "HOST:PORT"),
            ("we\"b", "invalid"),
            ("http://me:hunter2@web", "GLASSPOOL_TOKEN"),
            ("me:hunter2/x@web", "GLASSPOOL_TOKEN"),
            ("http://me:hunter2#x@web", "GLASSPOOL_TOKEN"),
            ("http://me:hunter2?x@web/pools", "GLASSPOOL_TOKEN"),
            ("http://me:hunter2,x@web", "GLASSPOOL_TOKEN"),
            ("me:1#hunter2@web", "GLASSPOOL_TOKEN"),
        ];
        for (typed, cause) in cases {
            let error = Address::parse_all(&[typed.into()]).unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{typed}: {error}");
        }
        assert!(Address::parse_all(&[" ".into()]).unwrap_err().contains("empty"));
    }
}
