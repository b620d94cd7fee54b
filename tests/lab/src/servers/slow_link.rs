//! A distant API server: every byte is late, those of TLS handshakes too.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use super::Server;
use crate::cluster::Lab;
use crate::users::User;

pub struct SlowLink {
    _server: Server,
    kubeconfig: PathBuf,
}

impl SlowLink {
    /// Signs the operator in through this link.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }
}

impl Lab {
    pub fn slow_link(&self, round_trip: Duration) -> SlowLink {
        let port = self.port();
        let server = Server::tcp(move |client| async move {
            // TCP's own handshake.
            sleep(round_trip).await;
            let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
            server.set_nodelay(true)?;
            let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
            tokio::try_join!(
                carry(from_client, to_server, round_trip / 2),
                carry(from_server, to_client, round_trip / 2)
            )?;
            Ok(())
        });
        SlowLink { kubeconfig: self.kubeconfig_through(User::Operator, server.port), _server: server }
    }
}

/// Reads on while earlier bytes are in flight, so that delay does not limit bandwidth.
async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) -> io::Result<()> {
    let (departures, mut arrivals) = mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 64 * 1024];
        while let count @ 1.. = from.read(&mut buffer).await? {
            let _ = departures.send((Instant::now() + delay, buffer[..count].to_vec()));
        }
        Ok(())
    };
    let write = async move {
        while let Some((due, bytes)) = arrivals.recv().await {
            sleep_until(due).await;
            to.write_all(&bytes).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}
