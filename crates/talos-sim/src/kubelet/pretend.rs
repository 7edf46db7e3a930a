//! A container that only looks as if it ran.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::container::{State, restarts_at_start};
use super::{View, mirror};

/// Long enough for a caller to see that a new static pod is not ready yet.
const STATIC_POD_START: Duration = Duration::from_millis(400);

pub(super) struct Pretence {
    started: Instant,
    restarts: i32,
    act: Act,
}

enum Act {
    Serve,
    StaticPod {
        is_api_server: bool,
    },
    Exit {
        code: i32,
        after: Duration,
    },
    /// Fails, and is restarted each second.
    CrashLoop,
}

impl Pretence {
    pub(super) fn new(pod: &Pod) -> Self {
        let act = match (pod.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref()), script(pod)) {
            _ if mirror::is_mirror(pod) => {
                Act::StaticPod { is_api_server: pod.name_any().starts_with("kube-apiserver") }
            }
            (Some("Never"), (code, after)) | (Some("OnFailure"), (code @ 0, after)) => Act::Exit { code, after },
            (_, (0, _)) => Act::Serve,
            _ => Act::CrashLoop,
        };
        Self { started: Instant::now(), restarts: restarts_at_start(pod), act }
    }

    /// With the count of its restarts.
    pub(super) fn state(&self, view: &View) -> (State, i32) {
        let age = self.started.elapsed();
        let state = match self.act {
            Act::StaticPod { .. } if age < STATIC_POD_START => State::Creating,
            Act::StaticPod { is_api_server: true } if view.status.serves.is_none() => State::BackingOff,
            Act::Exit { code, after } if age >= after => State::Done(code),
            Act::CrashLoop => return (State::BackingOff, self.restarts.saturating_add(age.as_secs() as i32)),
            _ => State::Running,
        };
        (state, self.restarts)
    }
}

/// The exit code of the first container's command, and how long that takes. Any but a few succeeds at once.
fn script(pod: &Pod) -> (i32, Duration) {
    let container = pod.spec.iter().filter_map(|spec| spec.containers.first());
    let line = container.flat_map(|container| container.command.iter().chain(&container.args).flatten());
    let words: Vec<&str> =
        line.flat_map(|part| part.split_whitespace()).filter_map(|word| word.rsplit('/').next()).collect();
    let (["sh" | "bash", "-c", command @ ..] | command) = &words[..];
    match command {
        ["false", ..] => (1, Duration::ZERO),
        ["exit", code] => (code.parse().unwrap_or(1), Duration::ZERO),
        ["sleep", seconds] => (0, seconds.parse().map_or(Duration::MAX, Duration::from_secs)),
        _ => (0, Duration::ZERO),
    }
}
