//! Who can sign in, what they may do, and what they have asked for.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::path::PathBuf;

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::Lab;
use crate::kind::Kind;
use crate::objects::{Object, object};
use crate::wait::wait_until;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    /// The lab itself. Not audited.
    Admin,
    /// Has every right, through RBAC. The plugin signs in as this user by default.
    Operator,
    /// Has no right until a test grants one.
    Limited,
}

impl User {
    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Operator => "operator",
            Self::Limited => "limited",
        }
    }

    pub fn token(self) -> String {
        format!("{}-token", self.name())
    }

    pub(crate) fn token_file() -> String {
        let line = |user: Self, group| format!("{},{1},{1},{group}\n", user.token(), user.name());
        [line(Self::Admin, "system:masters"), line(Self::Operator, "staff"), line(Self::Limited, "staff")].concat()
    }

    pub(crate) fn binding_to(self, role: &str) -> Object {
        object(Kind::ClusterRoleBinding, &format!("{}-{role}", self.name())).with(json!({
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "User", "name": self.name()}],
        }))
    }
}

/// A ClusterRole with no rules; see [`Object::allowing`].
pub fn cluster_role(name: &str) -> Object {
    object(Kind::ClusterRole, name)
}

impl Object {
    /// Adds a rule to a role.
    pub fn allowing(self, verbs: &[&str], group: &str, resources: &[&str]) -> Self {
        self.with(json!({"rules": [{"verbs": verbs, "apiGroups": [group], "resources": resources}]}))
    }
}

/// One entry of the API server's audit log.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub verb: String,
    #[serde(rename = "requestURI")]
    pub uri: String,
    #[serde(default)]
    pub user_agent: String,
}

impl Request {
    /// Dry runs count. Asking about one's own rights does not.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch") && !self.uri.contains("/selfsubject")
    }

    /// Dry runs count.
    pub fn is_eviction(&self) -> bool {
        self.uri.contains("/eviction")
    }
}

impl Lab {
    /// Gives [`User::Limited`] a ClusterRole, and waits until the authorizer knows.
    pub fn grant(&self, role: Object) {
        let rule = role["rules"][0].clone();
        let binding = User::Limited.binding_to(role.name());
        self.create_all([role, binding]);
        wait_until("the role to take effect", || self.allows(User::Limited, &rule));
    }

    /// Whether the user has the first right that an RBAC rule names.
    pub(crate) fn allows(&self, user: User, rule: &Value) -> bool {
        let resource = rule["resources"][0].as_str().unwrap_or_default();
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let review = json!({"spec": {"user": user.name(), "resourceAttributes": {
            "verb": rule["verbs"][0],
            "group": rule["apiGroups"][0],
            "name": rule["resourceNames"][0],
            "resource": resource,
            "subresource": subresource,
        }}});
        let answer = self.call(Method::POST, "/apis/authorization.k8s.io/v1/subjectaccessreviews", Some(&review));
        answer.is_ok_and(|review| review["status"]["allowed"] == true)
    }

    /// Every request that the operator and the limited user have made of this lab.
    pub fn requests(&self) -> Vec<Request> {
        let read = || {
            let mut log = File::open(self.plane.file("audit.log"))?;
            log.seek(SeekFrom::Start(self.audit_start))?;
            io::read_to_string(log)
        };
        // The last line may be half written.
        read().unwrap_or_default().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn writes(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_write).collect()
    }

    pub fn evictions(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_eviction).collect()
    }

    pub fn kubeconfig(&self, user: User) -> PathBuf {
        self.kubeconfig_through(user, self.plane.port)
    }

    /// A kubeconfig whose server is another port on loopback, such as a proxy's.
    pub fn kubeconfig_through(&self, user: User, port: u16) -> PathBuf {
        let path = self.plane.file(&format!("{}-{port}.kubeconfig", user.name()));
        // A run may be reading it.
        if !path.exists() {
            fs::write(&path, self.plane.kubeconfig(user, port).to_string()).expect("write a kubeconfig");
        }
        path
    }

    /// Writes a client certificate and its key, and returns their paths.
    pub fn client_certificate(&self, user: User) -> (PathBuf, PathBuf) {
        let issued = self.plane.pki.issue(user.name()).expect("issue a certificate");
        (self.write("client.crt", issued.cert.pem()), self.write("client.key", issued.signing_key.serialize_pem()))
    }
}
