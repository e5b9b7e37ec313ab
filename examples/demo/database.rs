//! A stand-in for a database on loopback, so that tasks wait on a real socket.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Database(SocketAddr);

impl Database {
    /// It answers each query after as many milliseconds as the query says.
    pub fn start() -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        thread::spawn(move || {
            listener.incoming().flatten().for_each(|client| _ = thread::spawn(move || serve(client)))
        });
        Ok(Self(address))
    }

    /// One round trip on this thread's connection, with no timeout.
    pub fn query(self, millis: u32) {
        thread_local!(static CONNECTION: RefCell<Option<TcpStream>> = const { RefCell::new(None) });
        let answered = CONNECTION.with_borrow_mut(|kept| {
            let mut connection = kept.take().map_or_else(|| TcpStream::connect(self.0), Ok)?;
            connection.write_all(&millis.to_be_bytes())?;
            connection.read_exact(&mut [0]).map(|()| *kept = Some(connection))
        });
        answered.unwrap_or_else(glasspool::current::fail);
    }
}

fn serve(mut client: TcpStream) -> io::Result<()> {
    loop {
        let mut millis = [0; 4];
        client.read_exact(&mut millis)?;
        thread::sleep(Duration::from_millis(u32::from_be_bytes(millis).into()));
        client.write_all(&[0])?;
    }
}
