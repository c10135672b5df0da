//! A network between levee and a server, which can fall silent, break or lead elsewhere.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Relay {
    pub port: u16,
    state: Arc<State>,
}

struct State {
    /// Where new connections go. It is 0 once the relay has been dropped.
    target: AtomicU16,
    links: Mutex<Vec<Arc<Link>>>,
}

struct Link {
    ends: [TcpStream; 2],
    is_feed: AtomicBool,
    is_silent: AtomicBool,
}

impl Relay {
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(State { target: port.into(), links: Mutex::default() });
        let relay = Self { port: listener.local_addr().unwrap().port(), state: state.clone() };
        thread::spawn(move || {
            for near in
                listener.incoming().flatten().take_while(|_| state.target.load(Relaxed) != 0)
            {
                let Ok(far) = TcpStream::connect(("127.0.0.1", state.target.load(Relaxed))) else {
                    continue;
                };
                let link = Arc::new(Link {
                    ends: [near, far],
                    is_feed: false.into(),
                    is_silent: false.into(),
                });
                state.links.lock().unwrap().push(link.clone());
                for (from, link) in [link.clone(), link].into_iter().enumerate() {
                    thread::spawn(move || link.carry(from));
                }
            }
        });
        relay
    }

    pub fn lead_to(&self, port: u16) {
        self.state.target.store(port, Relaxed);
    }

    /// These know a feed only without TLS.
    pub fn silence_feeds(&self) {
        self.each_feed(|link| link.is_silent.store(true, Relaxed));
    }

    pub fn break_feeds(&self) {
        self.each_feed(Link::close);
    }

    fn each_feed(&self, act: impl Fn(&Link)) {
        self.state
            .links
            .lock()
            .unwrap()
            .iter()
            .filter(|it| it.is_feed.load(Relaxed))
            .for_each(|it| act(it));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.lead_to(0);
        _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Link {
    fn carry(&self, from: usize) {
        let (mut source, mut sink, mut buffer) =
            (&self.ends[from], &self.ends[1 - from], [0; 16384]);
        _ = sink.set_nodelay(true);
        while let Ok(len @ 1..) = source.read(&mut buffer) {
            let text = String::from_utf8_lossy(&buffer[..len]);
            self.is_feed.fetch_or(
                ["START_REPLICATION", "heartbeat_period"].iter().any(|it| text.contains(it)),
                Relaxed,
            );
            if !self.is_silent.load(Relaxed) && sink.write_all(&buffer[..len]).is_err() {
                break;
            }
        }
        self.close();
    }

    fn close(&self) {
        self.ends.iter().for_each(|end| _ = end.shutdown(Shutdown::Both));
    }
}
