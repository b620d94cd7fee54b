use std::{fs, path::PathBuf};

use futures::future::join_all;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use super::*;
use crate::connect::{Notice, Notify, explain};

type Shared<T> = Arc<std::sync::Mutex<Vec<T>>>;

/// A server that knows every token but `hush-1`, and warns with each answer.
struct Scene {
    folder: TempDir,
    url: http::Uri,
    requests: Shared<String>,
    notices: Shared<Notice>,
}

impl Scene {
    async fn answering(status: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let requests = Shared::default();
        let seen = requests.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (mut socket, mut head) = (BufReader::new(socket), String::new());
                while socket.read_line(&mut head).await.unwrap() > "\r\n".len() {}
                let status = if head.contains("Bearer hush-1\r") { 401 } else { status };
                seen.lock().unwrap().push(head);
                let answer = format!("HTTP/1.1 {status} \r\nWarning: 299 - \"old\"\r\nConnection: close\r\n\r\n");
                socket.write_all(answer.as_bytes()).await.unwrap();
            }
        });
        Self { folder: TempDir::new().unwrap(), url, requests, notices: Shared::default() }
    }

    async fn client(&self, user: Value) -> kube::Client {
        let endpoint = Endpoint {
            url: self.url.clone(),
            cluster: Default::default(),
            user: serde_json::from_value(user).unwrap(),
            context: None,
            user_name: None,
            kuberc: crate::connect::kuberc::Kuberc::Off,
        };
        let notices = self.notices.clone();
        let notify: Notify = Arc::new(move |notice| notices.lock().unwrap().push(notice));
        Session::open(&endpoint, Arc::new(Warnings::new(notify.clone())), Log(Some(notify)))
            .await
            .unwrap()
            .into_client()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The script sees the number of its run in `$run`, and sets the `status` to print.
    fn plugin(&self, script: &str) -> Value {
        let script = format!(
            r#"echo >> "$0"; run=$(($(wc -l < "$0"))); {script}; echo "{{apiVersion: v1, status: {{$status}}}}""#
        );
        let args = json!(["-c", script, self.file("runs")]);
        json!({"exec": {"apiVersion": "v1", "interactiveMode": "Never", "command": "sh", "args": args}})
    }

    fn plugin_runs(&self) -> usize {
        fs::read(self.file("runs")).map_or(0, |lines| lines.len())
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

async fn send(client: &kube::Client) -> kube::Result<u16> {
    let response = client.send(Request::get("/api").body(Body::empty()).unwrap()).await?;
    Ok(response.status().as_u16())
}

async fn send_many(client: &kube::Client) -> Vec<u16> {
    join_all([(); 8].map(|()| send(client))).await.into_iter().map(Result::unwrap).collect()
}

#[tokio::test]
async fn requests_refused_together_share_one_renewal() {
    let scene = Scene::answering(200).await;
    let client = scene.client(scene.plugin(r#"status="token: hush-$run""#)).await;
    assert_eq!(send_many(&client).await, [200; 8]);
    assert_eq!(scene.plugin_runs(), 2);
}

#[tokio::test]
async fn an_expired_token_is_renewed_before_it_is_sent() {
    let scene = Scene::answering(200).await;
    let script = r#"status="token: hush-$run, expirationTimestamp: '$((run * 1500))-01-01T00:00:00Z'""#;
    let client = scene.client(scene.plugin(script)).await;
    assert_eq!(send_many(&client).await, [200; 8]);
    assert_eq!((scene.plugin_runs(), scene.requests().len()), (2, 8));
}

#[tokio::test]
async fn a_second_refusal_is_final() {
    let scene = Scene::answering(401).await;
    let client = scene.client(scene.plugin(r#"status="token: hush-$run""#)).await;
    assert_eq!(send(&client).await.unwrap(), 401);
    assert_eq!(scene.requests().len(), 2);
}

#[tokio::test]
async fn a_failed_renewal_is_shared_and_a_later_request_tries_again() {
    let scene = Scene::answering(200).await;
    let client = scene.client(scene.plugin(r#"[ $run = 2 ] && exit 1; status="token: hush-$run""#)).await;
    for result in join_all([(); 8].map(|()| send(&client))).await {
        let message = explain("SERVER", &result.unwrap_err());
        assert!(message.starts_with("cannot sign in to SERVER: the credential plugin sh failed"), "{message}");
    }
    assert_eq!(scene.plugin_runs(), 2);
    assert_eq!(send(&client).await.unwrap(), 200);
}

#[tokio::test]
async fn a_token_spares_the_plugin() {
    let scene = Scene::answering(200).await;
    let mut user = scene.plugin("exit 1");
    user["token"] = json!("hush");
    assert_eq!(send(&scene.client(user).await).await.unwrap(), 200);
    assert_eq!(scene.plugin_runs(), 0);
}

#[tokio::test]
async fn a_rotated_token_file_is_read_again_and_a_removed_one_is_remembered() {
    let scene = Scene::answering(200).await;
    let file = scene.file("token");
    fs::write(&file, "hush-1\n").unwrap();
    let client = scene.client(json!({"tokenFile": file})).await;
    fs::remove_file(&file).unwrap();
    assert_eq!(send(&client).await.unwrap(), 401);
    fs::write(&file, "hush-2\r\n").unwrap();
    assert_eq!(send(&client).await.unwrap(), 200);
}

#[tokio::test]
async fn throttling_is_left_to_the_caller() {
    let scene = Scene::answering(429).await;
    assert_eq!(send(&scene.client(json!({})).await).await.unwrap(), 429);
    assert_eq!(scene.requests().len(), 1);
}

#[tokio::test]
async fn a_request_says_who_is_asking() {
    let scene = Scene::answering(200).await;
    send(&scene.client(json!({"username": "ann", "as": "zoë", "as-groups": ["a", "b"]})).await).await.unwrap();
    let head = &scene.requests()[0];
    let expected = ["user-agent: kubectl-safe-drain/v", "Basic YW5uOg==", "-user: zoë", "-group: a", "-group: b"];
    assert!(expected.iter().all(|header| head.contains(header)), "{head}");
    assert!(!head.contains("gzip"), "compressing for loopback only costs time");
}

#[tokio::test]
async fn a_warning_is_shown_once_and_logs_hold_no_token() {
    let scene = Scene::answering(200).await;
    send_many(&scene.client(scene.plugin(r#"status="token: hush-$run""#)).await).await;
    let notices = scene.notices.lock().unwrap().clone();
    let (warnings, logs): (Vec<_>, Vec<_>) = notices.iter().partition(|it| matches!(it, Notice::ServerWarning(_)));
    assert_eq!(warnings, [&Notice::ServerWarning("old".into())]);
    let logs = format!("{logs:?}");
    assert!(logs.contains("GET /api: 200 OK in ") && !logs.contains("hush"), "{logs}");
}
