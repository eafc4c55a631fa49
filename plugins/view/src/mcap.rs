//! A run as an MCAP file with Foxglove's schemas, on virtual time.

use std::collections::BTreeMap;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bevy_app::App;
use foldhash::HashMap;
use foxglove::messages::{self as schema, packed_element_field::NumericType};
use foxglove::{Channel, Context, Encode, McapWriterHandle};
use glam::DVec2;
use parking_lot::Mutex;
use tickwright_engine::{
    Address, AgentId, ErrorKind, Observation, Sight, SimAccess, SimApp, SimError, SimTime, Watcher,
};
use tickwright_record::NewFile;
use tickwright_space::{Map, Occupancy, Pose, Reading, Readings, Scan};

use crate::Pen;
use crate::layer::{Layer, version_of};
use crate::pen::{Shape, beam_angles};

/// MCAP numbers its channels in 16 bits.
const MAX_TOPICS: usize = 65_000;

/// Writes each new pose and scan, the maps, and the model's own layers to a file that Foxglove opens.
pub struct Mcap {
    writer: McapWriterHandle<Shared>,
    file: Shared,
}

/// Foxglove's writer only logs a failure to write, so the file itself is asked.
#[derive(Clone)]
struct Shared(Arc<Mutex<State>>);

struct State {
    file: Option<NewFile>,
    topics: usize,
}

impl Mcap {
    /// Records these sites from now on, and their layers at each multiple of `every`. The file takes
    /// its name when it is closed.
    pub fn start<'a>(
        sites: impl IntoIterator<Item = &'a mut App>,
        path: &Path,
        every: Duration,
    ) -> Result<Self, SimError> {
        let state = State { file: Some(NewFile::create(path)?), topics: 0 };
        let (file, context) = (Shared(Arc::new(Mutex::new(state))), Context::new());
        let writer = context.mcap_writer().create(file.clone()).map_err(unwritable)?;
        for site in sites {
            let frame = format!("site_{}", site.site().0);
            let topics = Topics { context: context.clone(), file: file.clone(), frame };
            site.add_watcher(Recorder::new(topics, every));
        }
        Ok(Self { writer, file })
    }

    /// Finishes the file.
    pub fn close<'a>(self, sites: impl IntoIterator<Item = &'a mut App>) -> Result<(), SimError> {
        let shown = sites.into_iter().try_for_each(App::remove_watchers::<Recorder>);
        let closed = self.writer.close().map_err(unwritable);
        let file = self.file.0.lock().file.take().expect("only closing takes it");
        file.check().and(closed).and_then(|_| file.finish()).and(shown)
    }
}

fn unwritable(fault: foxglove::FoxgloveError) -> SimError {
    SimError::new(ErrorKind::Output, format!("cannot write the MCAP file: {fault}"))
}

impl Shared {
    fn with<T>(&self, work: impl FnOnce(&mut NewFile) -> io::Result<T>) -> io::Result<T> {
        self.0.lock().file.as_mut().map_or_else(|| Err(io::ErrorKind::BrokenPipe.into()), work)
    }
}

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.with(|file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.with(NewFile::flush)
    }
}

impl Seek for Shared {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.with(|file| file.seek(to))
    }
}

/// A site's part of the file.
struct Topics {
    context: Arc<Context>,
    file: Shared,
    frame: String,
}

impl Topics {
    fn open<M: Encode>(&self, agent: Option<u64>, name: &str) -> Channel<M> {
        self.file.0.lock().topics += 1;
        let owner = agent.map_or(String::new(), |serial| format!("agent_{serial}/"));
        self.context.channel_builder(format!("/{}/{owner}{name}", self.frame)).build()
    }

    fn check(&self) -> Result<(), SimError> {
        let state = self.file.0.lock();
        if state.topics > MAX_TOPICS {
            let cause = format!("the MCAP file would need more than {MAX_TOPICS} topics");
            return Err(SimError::new(ErrorKind::Limit, cause)
                .help("an agent's poses, scans and path take one each: record fewer agents"));
        }
        state.file.as_ref().map_or(Ok(()), NewFile::check)
    }
}

/// A channel, and what tells whether there is anything new for it.
struct Topic<M: Encode, Last> {
    channel: Channel<M>,
    last: Option<Last>,
}

impl<M: Encode, Last: PartialEq> Topic<M, Last> {
    fn new(channel: Channel<M>) -> Self {
        Self { channel, last: None }
    }

    fn log_if_new(&mut self, time: SimTime, key: Last, message: impl FnOnce(&Last) -> M) {
        if self.last.as_ref() != Some(&key) {
            self.channel.log_with_time(&message(self.last.insert(key)), time.as_nanos());
        }
    }
}

struct Recorder {
    topics: Topics,
    every_nanos: u64,
    next_layers: SimTime,
    /// The jobs after which there may be a new pose or scan.
    movers: Vec<Address>,
    has_moved: bool,
    poses: HashMap<AgentId, Topic<schema::PoseInFrame, Pose>>,
    scans: HashMap<AgentId, Topic<schema::LaserScan, u64>>,
    maps: HashMap<AgentId, Topic<schema::Grid, u64>>,
    /// By layer, and for a path by its owner.
    marks: BTreeMap<(Arc<str>, Option<u64>), Topic<schema::PosesInFrame, Vec<Pose>>>,
}

impl Recorder {
    fn new(topics: Topics, every: Duration) -> Self {
        let (next_layers, movers, poses, scans, maps, marks) = Default::default();
        let every_nanos = SimTime::from(every).as_nanos().max(1);
        Self {
            topics,
            every_nanos,
            next_layers,
            movers,
            has_moved: false,
            poses,
            scans,
            maps,
            marks,
        }
    }

    fn log_robots(&mut self, sight: &mut Sight) {
        let (now, Self { topics, poses, scans, .. }) = (sight.now(), self);
        sight.each::<(&AgentId, &Pose, Option<&Readings<Scan>>)>(|(&agent, &pose, readings)| {
            let serial = Some(agent.serial());
            let topic =
                poses.entry(agent).or_insert_with(|| Topic::new(topics.open(serial, "pose")));
            topic.log_if_new(now, pose, |_| schema::PoseInFrame {
                timestamp: timestamp(now),
                frame_id: topics.frame.clone(),
                pose: Some(spatial(pose)),
            });
            let Some(readings) = readings else { return };
            let Some(reading) = readings.latest(SimTime::NEVER) else { return };
            let topic =
                scans.entry(agent).or_insert_with(|| Topic::new(topics.open(serial, "scan")));
            let message = |_: &u64| laser_scan(reading, pose, &topics.frame);
            topic.log_if_new(reading.captured, readings.captures(), message);
        });
    }

    fn log_maps(&mut self, sight: &mut Sight) {
        let (now, version, Self { topics, maps, .. }) =
            (sight.now(), version_of::<Map>(sight), self);
        sight.each::<(&AgentId, &Map)>(|(&agent, map)| {
            let open = || Topic::new(topics.open(Some(agent.serial()), "map"));
            let topic = maps.entry(agent).or_insert_with(open);
            topic.log_if_new(now, version, |_| grid(map, now, &topics.frame));
        });
    }

    /// Each path is a topic, and a layer's dots, arrows, discs and bodies together are one.
    fn log_layers(&mut self, sight: &mut Sight) {
        // A path that has gone is logged as empty.
        let mut drawn: BTreeMap<_, _> = self.marks.keys().map(|it| (it.clone(), vec![])).collect();
        let pose = |[x, y]: [f32; 2], yaw: f32| Pose::new(x.into(), y.into(), yaw.into());
        for layer in Layer::declared(sight).into_iter().filter(|layer| layer.version.is_none()) {
            let mut pen = Pen::new(1);
            (layer.paint)(sight, &mut pen, 1);
            for mark in pen.marks {
                let (owner, poses) = match mark.shape {
                    Shape::Path { points } => {
                        (mark.owner, points.into_iter().map(|at| pose(at, 0.0)).collect())
                    }
                    Shape::Dot { at } | Shape::Disc { at, .. } => (None, vec![pose(at, 0.0)]),
                    Shape::Arrow { at, angle } | Shape::Body { at, angle, .. } => {
                        (None, vec![pose(at, angle)])
                    }
                    _ => continue,
                };
                drawn.entry((layer.name.clone(), owner)).or_default().extend(poses);
            }
        }
        for ((layer, owner), poses) in drawn {
            let open = || Topic::new(self.topics.open(owner, &layer));
            let topic = self.marks.entry((layer.clone(), owner)).or_insert_with(open);
            topic.log_if_new(sight.now(), poses, |poses| schema::PosesInFrame {
                timestamp: timestamp(sight.now()),
                frame_id: self.topics.frame.clone(),
                poses: poses.iter().copied().map(spatial).collect(),
            });
        }
    }
}

impl Watcher for Recorder {
    fn observe(&mut self, _: SimTime, observation: &Observation) -> Result<(), SimError> {
        if let Observation::Fired(job) = observation {
            self.has_moved |= self.movers.contains(job);
        }
        Ok(())
    }

    fn wants_look(&self, unchanged_until: SimTime) -> bool {
        self.has_moved || self.next_layers < unchanged_until
    }

    fn look(&mut self, sight: &mut Sight) -> Result<(), SimError> {
        self.has_moved = false;
        self.log_robots(sight);
        if self.next_layers < sight.unchanged_until() {
            let next =
                sight.unchanged_until().as_nanos().checked_next_multiple_of(self.every_nanos);
            self.next_layers = next.map_or(SimTime::NEVER, SimTime::from_nanos);
            self.movers =
                [sight.writers_of::<Pose>(), sight.writers_of::<Readings<Scan>>()].concat();
            self.log_maps(sight);
            self.log_layers(sight);
        }
        self.topics.check()
    }
}

/// `None` past the 136 years that the schema can hold. The message's log time is still right.
fn timestamp(time: SimTime) -> Option<schema::Timestamp> {
    let since_zero = time - SimTime::ZERO;
    schema::Timestamp::new_checked(since_zero.as_secs().try_into().ok()?, since_zero.subsec_nanos())
}

fn spatial(Pose { position, yaw }: Pose) -> schema::Pose {
    let DVec2 { x: w, y: z } = DVec2::from_angle(yaw / 2.0);
    schema::Pose {
        position: Some(schema::Vector3 { x: position.x, y: position.y, z: 0.0 }),
        orientation: Some(schema::Quaternion { x: 0.0, y: 0.0, z, w }),
    }
}

fn laser_scan(reading: &Reading<Scan>, from: Pose, frame: &str) -> schema::LaserScan {
    let Scan { ranges, max_range, .. } = &reading.value;
    let (first, step) = beam_angles(&reading.value);
    let range = |range: &f32| if range < max_range { f64::from(*range) } else { f64::INFINITY };
    schema::LaserScan {
        timestamp: timestamp(reading.captured),
        frame_id: frame.to_owned(),
        pose: Some(spatial(from)),
        start_angle: first,
        end_angle: first + step * ranges.len().saturating_sub(1) as f64,
        ranges: ranges.iter().map(range).collect(),
        intensities: Vec::new(),
    }
}

/// With the values of a ROS occupancy grid.
fn grid(map: &Map, now: SimTime, frame: &str) -> schema::Grid {
    let grid = map.grid();
    let value = |cell: &Occupancy| match *cell {
        Occupancy::Free => 0,
        Occupancy::Costly(cost) => cost,
        Occupancy::Occupied => 100,
        Occupancy::Unknown => (-1_i8).cast_unsigned(),
    };
    let field = schema::PackedElementField {
        name: "occupancy".to_owned(),
        offset: 0,
        r#type: NumericType::Int8.into(),
    };
    schema::Grid {
        timestamp: timestamp(now),
        frame_id: frame.to_owned(),
        pose: Some(spatial(grid.origin())),
        column_count: grid.width() as u32,
        cell_size: Some(schema::Vector2 { x: grid.resolution(), y: grid.resolution() }),
        row_stride: grid.width() as u32,
        cell_stride: 1,
        fields: vec![field],
        data: grid.values().iter().map(value).collect(),
    }
}
