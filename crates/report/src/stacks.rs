//! The merged stacks of a task's ranks, as text and as JSON.

use std::collections::BTreeSet;

use itertools::Itertools;
use rankwise_model::counted;
use rankwise_model::finding::Entity;
use rankwise_model::profile::{Frame, Origin};
use rankwise_model::stacks::{Blocker, RankState, StackGroup, Stacks, ThreadStack};
use rankwise_stacks::{
    Source, TaskStacks, name_ranks, place_and_call, rounded_duration, unknown_ranks,
};
use serde::Serialize;

/// Busy ranks are at many lines. The rare ones and the commonest one tell most.
const MAX_GROUPS: usize = 12;
/// A training framework has dozens of frames between two of the user's.
const MAX_LIBRARY_FRAMES: usize = 8;

/// Lists the groups with the smallest first. Unless `is_complete`, it leaves out the libraries' frames
/// outside the user's innermost line, and the middle of a long list of frames or groups.
pub fn stacks_text(stacks: &Stacks, is_complete: bool) -> String {
    let (answered, absent): (Vec<_>, Vec<_>) =
        stacks.groups.iter().partition(|it| it.has_answered());
    let mut paragraphs = Vec::new();
    for group in absent {
        let state = if group.state == RankState::Silent { "no answer" } else { "exited" };
        paragraphs.push(format!("{}: {state}\n", name_ranks(group)));
    }
    let unknown = unknown_ranks(stacks);
    if !unknown.is_empty() {
        paragraphs.push(format!(
            "{}: no stack (not started, not watched, or ended already)\n",
            Entity::Ranks(unknown)
        ));
    }
    let mut groups = answered.iter().map(|group| group_text(group, is_complete)).collect_vec();
    if !is_complete && groups.len() > MAX_GROUPS {
        let omitted = MAX_GROUPS - 2..groups.len() - 1;
        let note = format!("... and {}; --all shows them\n", counted(omitted.len(), "more group"));
        groups.splice(omitted, [note]);
    }
    paragraphs.into_iter().chain(groups).join("\n")
}

fn group_text(group: &StackGroup, is_complete: bool) -> String {
    let threads = &group.threads;
    let state = match group.state {
        RankState::Stalled { blocker: Blocker::Stopped, .. } => ", stopped by a signal".to_owned(),
        RankState::Stalled { seconds, .. } => {
            format!(", no progress for {}", rounded_duration(seconds))
        }
        RankState::Launching => ", running a launcher whose ranks are not watched".to_owned(),
        _ => String::new(),
    };
    let mut text = format!("{}: {}{state}\n", name_ranks(group), place_and_call(&threads.lead));
    text += &frames_text(&threads.lead, is_complete);
    let loader = threads.loader.iter().map(|stack| ("its data-loader worker", stack));
    for (title, stack) in loader.chain(threads.others.iter().map(|stack| ("another thread", stack)))
    {
        text +=
            &format!("  {title}: {}\n{}", place_and_call(stack), frames_text(stack, is_complete));
    }
    text
}

/// Lists the frames with the innermost first, and marks the user's own.
fn frames_text(stack: &ThreadStack, is_complete: bool) -> String {
    let own_origin = stack.place().map(|place| place.origin);
    let mut is_outside_place = false;
    let mut lines = Vec::new();
    for (is_own, run) in &stack.frames.iter().rev().chunk_by(|it| Some(it.origin) == own_origin) {
        let marker = if is_own { '>' } else { ' ' };
        let shown =
            run.filter(|it| is_complete || !is_outside_place || it.origin != Origin::Library);
        let line = |frame: &Frame| format!("  {marker} {frame}").replace(char::is_control, " ");
        let mut run = shown.map(line).collect_vec();
        if !is_complete && !is_own && run.len() > MAX_LIBRARY_FRAMES {
            let omitted = MAX_LIBRARY_FRAMES - 2..run.len() - 1;
            let note = format!("    ... {}", counted(omitted.len(), "more frame"));
            run.splice(omitted, [note]);
        }
        lines.extend(run);
        is_outside_place |= is_own;
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

/// Scripts rely on these fields: add to them, and remove none.
#[derive(Default, Serialize)]
pub struct StacksDocument<'a> {
    groups: Vec<Group<'a>>,
    no_answer: Vec<Absent<'a>>,
    exited: Vec<Absent<'a>>,
    not_seen: Vec<Absent<'a>>,
}

#[derive(Serialize)]
struct Group<'a> {
    task: Option<u32>,
    /// The job step of a user's batch script.
    step: Option<u32>,
    taken: Source,
    ranks: &'a [u32],
    hosts: &'a BTreeSet<String>,
    location: Option<String>,
    call: Option<&'a str>,
    waits_for: Option<Blocker>,
    stalled_seconds: Option<f64>,
    /// A data-loader worker's frames come before those of the rank that waits for it.
    frames: Vec<JsonFrame<'a>>,
    other_threads: Vec<Vec<JsonFrame<'a>>>,
}

#[derive(Serialize)]
struct Absent<'a> {
    task: Option<u32>,
    ranks: Vec<u32>,
    hosts: Option<&'a BTreeSet<String>>,
}

#[derive(Serialize)]
struct JsonFrame<'a> {
    function: &'a str,
    location: String,
    origin: Origin,
}

impl<'a> StacksDocument<'a> {
    /// Takes the stacks of each task, or those of a watched command, which has no number.
    pub fn new(tasks: &'a [(Option<u32>, TaskStacks)]) -> Self {
        let mut document = Self::default();
        for &(task, TaskStacks { ref stacks, source, step }) in tasks {
            for group in &stacks.groups {
                let absent =
                    || Absent { task, ranks: group.ranks.clone(), hosts: Some(&group.hosts) };
                match group.state {
                    RankState::Silent => document.no_answer.push(absent()),
                    RankState::Exited => document.exited.push(absent()),
                    _ => document.groups.push(Group { step, ..Group::new(task, source, group) }),
                }
            }
            let ranks = unknown_ranks(stacks);
            if !ranks.is_empty() {
                document.not_seen.push(Absent { task, ranks, hosts: None });
            }
        }
        document.groups.sort_by_key(|group| group.ranks.len());
        document
    }
}

impl<'a> Group<'a> {
    fn new(task: Option<u32>, taken: Source, group: &'a StackGroup) -> Self {
        let StackGroup { ranks, hosts, state, threads, .. } = group;
        Self {
            task,
            step: None,
            taken,
            ranks,
            hosts,
            location: threads.place().map(Frame::location),
            call: threads.loader.as_ref().unwrap_or(&threads.lead).call.as_deref(),
            waits_for: state.blocker(),
            stalled_seconds: state.stalled_seconds(),
            frames: threads.loader.iter().chain([&threads.lead]).flat_map(json_frames).collect(),
            other_threads: threads.others.iter().map(json_frames).collect(),
        }
    }
}

fn json_frames(stack: &ThreadStack) -> Vec<JsonFrame<'_>> {
    let frames = stack.frames.iter().rev().map(|frame| JsonFrame {
        function: &frame.function,
        location: if frame.line.is_some() { frame.location() } else { frame.file.clone() },
        origin: frame.origin,
    });
    frames.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frameworks_frames_are_shortened_and_the_users_are_marked() {
        let frame = |line| Frame {
            function: "f".to_owned(),
            file: "a.py".to_owned(),
            line: Some(line),
            origin: if line == 0 { Origin::Own } else { Origin::Library },
        };
        let stack = ThreadStack { frames: (0..=20).map(frame).collect(), call: None };
        let text = frames_text(&stack, false);
        assert!(text.starts_with("    f (a.py:20)\n"), "{text}");
        assert!(
            text.ends_with("15)\n    ... 13 more frames\n    f (a.py:1)\n  > f (a.py:0)\n"),
            "{text}"
        );
        assert_eq!(frames_text(&stack, true).lines().count(), 21);
    }
}
