//! The HTTP server in the pods. Each answer is the pod's name.

use std::env;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use http::{Response, header};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::Signal;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::real::{OnSigterm, Server};

pub(crate) const PORT: u16 = 8080;
const TIME_TO_ANSWER: Duration = Duration::from_millis(10);
/// To close an idle connection at once would race with its client's next request.
const LINGER: Duration = Duration::from_secs(1);

impl Server {
    pub(super) async fn run(self, mut sigterm: Signal) -> Result<()> {
        let stopping = watch::Sender::new(false);
        tokio::select! {
            outcome = self.listen(&stopping) => outcome?,
            _ = sigterm.recv() => {}
        }
        match self.on_sigterm {
            OnSigterm::Die => std::process::exit(143),
            OnSigterm::Finish => {
                stopping.send_replace(true);
                let _ = timeout(LINGER, stopping.closed()).await;
                Ok(())
            }
        }
    }

    async fn listen(self, stopping: &watch::Sender<bool>) -> Result<()> {
        let pod = env::var("HOSTNAME")?;
        sleep(Duration::from_secs(self.start_seconds)).await;
        // In a pod's network namespace, which reaches nothing but the lab.
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await?;
        loop {
            let (stream, _) = listener.accept().await?;
            tokio::spawn(converse(stream, pod.clone(), stopping.subscribe()));
        }
    }
}

async fn converse(stream: TcpStream, pod: String, stopping: watch::Receiver<bool>) -> Result<()> {
    let answer = service_fn(|_| async {
        sleep(TIME_TO_ANSWER).await;
        let mut response = Response::new(pod.clone());
        if *stopping.borrow() {
            response.headers_mut().insert(header::CONNECTION, header::HeaderValue::from_static("close"));
        }
        Ok::<_, !>(response)
    });
    stream.set_nodelay(true)?;
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), answer).await?)
}
