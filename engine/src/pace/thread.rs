use std::thread::JoinHandle;

use bevy_app::App;

use super::Control;
use crate::{SimError, SimPlugin};

/// A simulation on a thread of its own.
///
/// That thread leaves every compute to the workers, so it can always be stopped, even while a
/// compute never returns. Dropping the handle stops the run.
///
/// ```
/// # use tickwright_engine::*;
/// let sim = SimThread::spawn(SimPlugin::default().paced(Pace::speed(1.0)), |app| {
///     app.add_job((|| {}).every(ms(10)));
///     app.run_for(hours(1))
/// });
/// sim.control().stop();
/// assert_eq!(sim.join()?, Stopped::Interrupted);
/// # Ok::<(), SimError>(())
/// ```
pub struct SimThread<T> {
    control: StopOnDrop,
    thread: JoinHandle<Result<T, SimError>>,
}

struct StopOnDrop(Control);

impl<T: Send + 'static> SimThread<T> {
    /// Starts a thread that makes an `App` with the plugin, and hands it to `run`, which sets it
    /// up, runs it, and returns what the caller wants to know. An `App` cannot change threads.
    pub fn spawn(
        mut plugin: SimPlugin,
        run: impl FnOnce(&mut App) -> Result<T, SimError> + Send + 'static,
    ) -> Self {
        let control = Control::new();
        control.set_pace(plugin.pace.take());
        (plugin.control, plugin.is_on_own_thread) = (Some(control.clone()), true);
        let thread = std::thread::spawn(move || run(App::new().add_plugins(plugin)));
        Self { control: StopOnDrop(control), thread }
    }

    /// The handle that watches and steers it.
    pub fn control(&self) -> &Control {
        &self.control.0
    }

    /// Whether [`Self::join`] would return at once.
    pub fn is_finished(&self) -> bool {
        self.thread.is_finished()
    }

    /// Waits for the thread, and returns what its function did. If that panicked, so does this.
    pub fn join(self) -> Result<T, SimError> {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}
