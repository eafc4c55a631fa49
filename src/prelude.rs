//! What most programs need: `use tickwright::prelude::*;`
//!
//! It holds Bevy's ECS prelude too, less `IntoScheduleConfigs`, whose `before` and `after` would
//! give a job no trigger. It also names the crate `bevy_ecs`, where Bevy's derives look for it.

pub use std::time::Duration;

pub use bevy_app::{App, AppExit, Plugin, PluginGroup, PostStartup, PreStartup, Startup, Update};
pub use bevy_ecs;
pub use bevy_ecs::prelude::{
    Add, Added, AnyOf, BevyError, Bundle, Changed, Commands, Component, DetectChanges,
    DetectChangesMut, Entity, EntityWorldMut, FromWorld, Has, In, Insert, IntoSystem, Local,
    Message, MessageReader, MessageWriter, Mut, NonSend, NonSendMut, On, Or, ParamSet, Query, Ref,
    Remove, RemovedComponents, Res, ResMut, Resource, Result, Single, SystemCondition, SystemSet,
    With, Without, World,
};
pub use bevy_ecs::schedule::common_conditions::*;
pub use bevy_ecs::system::SystemParam;
pub use serde::{Deserialize, Serialize};
pub use tickwright_agents::{NavigationJobs, NavigationPlugin, Navigator, Situation, Velocity};
pub use tickwright_engine::{
    Act, Address, Agent, AgentId, AgentName, Agents, Answer, Decide, Ending, Environment, Finished,
    InEnvironment, InFlight, Inbox, IntoJob, Job, JobRandom, JobTime, Latency, Letter, Link,
    LinkId, Links, Metric, Metrics, NoReply, Outbox, Pace, Parallel, Phase, Physics, Processor,
    Random, Rate, Record, Script, Sense, SimAccess, SimApp, SimError, SimPlugin, SimThread,
    SimTime, Simulation, SiteId, Spawner, Spread, StartTask, Stop, Stopped, Task, TaskEnd, TaskRun,
    Timer, Topic, Topics, Wakes, WhenBusy, WhenLate, hours, hz, mins, mount, ms, ns, secs, us,
};
pub use tickwright_space::{
    Body, Contacts, DVec2, Drive, DriveCommand, Lidar, Map, Odometer, Pose, PositionFix, Readings,
    Scan, SpaceJobs, SpacePlugin, Twist,
};
pub use tickwright_view::{Colour, Pen, ViewApp};

pub use crate::scenario::{BadInput, Model, Params, Run, Scenario};
