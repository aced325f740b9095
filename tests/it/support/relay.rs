//! A TCP relay in front of Postgres, whose connections can be cut or stalled and whose target can move.

use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, Default)]
struct Faults {
    cuts: u64,
    stalled: bool,
    port: u16,
}

pub struct Relay {
    /// The database's URL by way of the relay.
    pub url: String,
    faults: watch::Sender<Faults>,
    _accepting: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn start(database_url: &str) -> Self {
        let mut url = url::Url::parse(database_url).unwrap();
        let port = url.port().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port()))
            .unwrap();
        let (faults, watching) = watch::channel(Faults {
            port,
            ..Faults::default()
        });
        let accepting = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, watching.clone()));
            }
        });
        Self {
            url: url.into(),
            faults,
            _accepting: AbortOnDropHandle::new(accepting),
        }
    }

    /// Closes every open connection.
    pub fn cut(&self) {
        self.faults.send_modify(|faults| faults.cuts += 1);
    }

    /// New connections go to this port. Open ones stay where they are, as when a DNS name moves.
    pub fn move_to(&self, port: u16) {
        self.faults.send_modify(|faults| faults.port = port);
    }

    /// While stalled, connections stay open and nothing passes.
    pub fn stall(&self, stalled: bool) {
        self.faults.send_modify(|faults| faults.stalled = stalled);
    }
}

async fn carry(mut client: TcpStream, mut faults: watch::Receiver<Faults>) -> std::io::Result<()> {
    let Faults {
        cuts: born, port, ..
    } = *faults.borrow();
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut copying = std::pin::pin!(tokio::io::copy_bidirectional(&mut client, &mut server));
    loop {
        let now = *faults.borrow_and_update();
        if now.cuts != born {
            return Ok(());
        }
        tokio::select! {
            ended = &mut copying, if !now.stalled => return ended.map(drop),
            changed = faults.changed() => changed.map_err(std::io::Error::other)?,
        }
    }
}
