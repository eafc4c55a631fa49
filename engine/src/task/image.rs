//! The tasks' part of an image. Every compute has returned by then, so a run is plain data.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::TaskStats;
use super::compute::Outcome;
use super::context::{Baggage, Erased};
use super::processor::Cores;
use super::table::{Enlisted, Owner, Run, RunId, Step, Tasks};
use crate::driver::Engine;
use crate::error::SimResult;
use crate::naming::type_name;
use crate::state::{decode, encode, lacking};
use crate::time::{Event, Stage};
use crate::{Address, AgentId, Letter, Mail, SimAccess, SimTime};

/// Turns one of the types that a task handles into bytes and back.
pub(super) struct Codec {
    pub name: fn() -> String,
    /// `None` for a value of another type.
    encode: fn(&Erased) -> Option<SimResult<Vec<u8>>>,
    decode: fn(&[u8], &World) -> SimResult<Erased>,
}

impl Codec {
    pub fn of<T: Serialize + DeserializeOwned + Send + 'static>() -> Self {
        Self {
            name: type_name::<T>,
            encode: |value| value.downcast_ref::<T>().map(encode),
            decode: |bytes, _| Ok(Box::new(decode::<T>(bytes)?)),
        }
    }

    pub fn of_letter<M: Mail>() -> Self {
        Self {
            decode: |bytes, world| Ok(Box::new(decode::<Letter<M>>(bytes)?.addressed_in(world))),
            ..Self::of::<Letter<M>>()
        }
    }
}

/// The index of a codec, and what it made.
type Encoded = (usize, Vec<u8>);

#[derive(Serialize, Deserialize)]
pub(crate) struct TasksImage {
    tasks: Vec<TaskImage>,
    processors: BTreeMap<AgentId, Cores>,
}

#[derive(Serialize, Deserialize)]
struct TaskImage {
    stats: TaskStats,
    /// How many runs each has opened, and which result is in force.
    owners: BTreeMap<Address, (u64, Option<(u64, SimTime)>)>,
    idle: Vec<Address>,
    starts_for_all: bool,
    runs: Vec<RunImage>,
}

#[derive(Serialize, Deserialize)]
struct RunImage {
    owner: Address,
    number: u64,
    triggered: SimTime,
    started: SimTime,
    deadline: Option<SimTime>,
    processor: Option<AgentId>,
    mail: Option<Encoded>,
    step: StepImage,
}

#[derive(Serialize, Deserialize)]
enum StepImage {
    Queued,
    Released,
    WaitingForCore { arrival: SimTime },
    Computed { result: Result<Encoded, String>, kept: Option<Encoded>, commit_at: SimTime },
    Doomed,
}

impl Enlisted {
    fn encode(&self, value: &Erased) -> SimResult<Encoded> {
        let mut codecs = self.blueprint.codecs.iter().enumerate();
        let found = codecs.find_map(|(index, codec)| Some((index, (codec.encode)(value)?)));
        let (index, bytes) = found.expect("a task has a codec for each type that it handles");
        Ok((index, bytes?))
    }

    fn decode(&self, (index, bytes): Encoded, world: &World) -> SimResult<Erased> {
        let codec = self.blueprint.codecs.get(index);
        (codec.ok_or_else(|| lacking("task", &self.stats.name))?.decode)(&bytes, world)
    }

    fn run_image(&self, slot: usize, run: &Run) -> SimResult<RunImage> {
        let optional =
            |value: &Option<Erased>| value.as_ref().map(|it| self.encode(it)).transpose();
        let mut mail = &run.mail;
        let step = match &run.step {
            Step::NotStarted if self.owners[&run.owner].queued == Some(slot) => StepImage::Queued,
            Step::NotStarted => StepImage::Released,
            Step::WaitingForCore(ticket) => StepImage::WaitingForCore { arrival: ticket.arrival },
            Step::Computed { outcome, commit_at: Some(commit_at) } => {
                mail = &outcome.baggage.mail;
                let result = match &outcome.result {
                    Ok(result) => Ok(self.encode(result)?),
                    Err(panic) => Err(panic.clone()),
                };
                StepImage::Computed {
                    result,
                    kept: optional(&outcome.baggage.kept)?,
                    commit_at: *commit_at,
                }
            }
            Step::Doomed => StepImage::Doomed,
            Step::Computing(..) | Step::Computed { .. } => unreachable!("every run is settled"),
        };
        let &Run { owner, number, triggered, started, deadline, processor, .. } = run;
        Ok(RunImage {
            owner,
            number,
            triggered,
            started,
            deadline,
            processor,
            mail: optional(mail)?,
            step,
        })
    }
}

impl Tasks {
    pub fn image(&self) -> SimResult<TasksImage> {
        let mut tasks = Vec::new();
        for (index, task) in &self.list {
            let mut runs: Vec<_> = self.runs.iter().filter(|(_, run)| run.task == index).collect();
            runs.sort_unstable_by_key(|(_, run)| run.serial);
            tasks.push(TaskImage {
                stats: task.stats.clone(),
                owners: task
                    .owners
                    .iter()
                    .map(|(&address, it)| (address, (it.runs_opened, it.in_force)))
                    .collect(),
                idle: task.idle.iter().map(|&(owner, _)| owner).collect(),
                starts_for_all: task.starts_for_all,
                runs: runs
                    .into_iter()
                    .map(|(slot, run)| task.run_image(slot, run))
                    .collect::<SimResult<_>>()?,
            });
        }
        Ok(TasksImage { tasks, processors: self.processors.all.clone() })
    }
}

impl Engine {
    pub(crate) fn restore_tasks(&mut self, image: TasksImage, world: &World) -> SimResult {
        self.tasks.processors.all = image.processors;
        for saved in image.tasks {
            let name = &saved.stats.name;
            let found = self.tasks.list.iter_mut().find(|(_, task)| task.stats.name == *name);
            let (index, task) = found.ok_or_else(|| lacking("task", name))?;
            let owner =
                |(runs_opened, in_force)| Owner { runs_opened, in_force, ..Owner::default() };
            task.owners =
                saved.owners.into_iter().map(|(address, it)| (address, owner(it))).collect();
            task.idle =
                saved.idle.into_iter().map(|owner| (owner, entity_of(owner, world))).collect();
            (task.stats, task.starts_for_all, task.is_pending) =
                (saved.stats, saved.starts_for_all, false);
            self.tasks.pending.retain(|&pending| pending != index);
            saved.runs.into_iter().try_for_each(|run| self.restore_run(index, run, world))?;

            let task = &self.tasks.list[index];
            if task.starts_for_all || !task.idle.is_empty() || !task.released.is_empty() {
                self.tasks.mark_pending(index);
            }
        }
        Ok(())
    }

    fn restore_run(&mut self, index: usize, saved: RunImage, world: &World) -> SimResult {
        let RunImage { owner, number, triggered, started, deadline, processor, mail, step } = saved;
        let (tasks, agenda) = (&mut self.tasks, &mut self.core.agenda);
        tasks.runs_opened += 1;
        let (task, id) = (
            &mut tasks.list[index],
            RunId { serial: tasks.runs_opened, slot: tasks.runs.vacant_key() },
        );
        let lineup = task.owners.entry(owner).or_default();
        match step {
            StepImage::Queued => lineup.queued = Some(id.slot),
            _ => lineup.active.push(id.slot as u32),
        }
        if let Some(deadline) = deadline {
            agenda.schedule(deadline, Event::new(Stage::Deadline, id.slot, 0));
        }

        let (mut mail, mut waiting_since) =
            (mail.map(|it| task.decode(it, world)).transpose()?, None);
        let step = match step {
            StepImage::Queued => Step::NotStarted,
            StepImage::Released => {
                task.released.push(id);
                Step::NotStarted
            }
            StepImage::WaitingForCore { arrival } => {
                waiting_since = Some(arrival);
                Step::NotStarted
            }
            StepImage::Computed { result, kept, commit_at } => {
                agenda.schedule(commit_at, Event::new(Stage::Commit, id.slot, 0));
                let result = match result {
                    Ok(result) => Ok(task.decode(result, world)?),
                    Err(panic) => Err(panic),
                };
                let baggage = Baggage {
                    mail: mail.take(),
                    kept: kept.map(|it| task.decode(it, world)).transpose()?,
                };
                Step::Computed {
                    outcome: Outcome { result, units: 0, host_time: None, baggage },
                    commit_at: Some(commit_at),
                }
            }
            StepImage::Doomed => Step::Doomed,
        };
        let (serial, entity, placement) =
            (id.serial, entity_of(owner, world), task.blueprint.placement);
        tasks.runs.insert(Run {
            serial,
            task: index,
            owner,
            entity,
            number,
            triggered,
            started,
            deadline,
            processor,
            mail,
            step,
        });
        waiting_since
            .zip(placement)
            .map_or(Ok(()), |(since, it)| self.wait_for_core(id.slot, since, it))
    }
}

fn entity_of(owner: Address, world: &World) -> Entity {
    owner.agent().and_then(|agent| world.agent_entity(agent)).unwrap_or(Entity::PLACEHOLDER)
}
