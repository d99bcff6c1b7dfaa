use std::time::Duration;

use oparg_tensor::{Error, Result};

use crate::driver::{Handle, Room};
use crate::{Device, Stream};

/// A point in a stream's work, for ordering streams and for timing.
#[derive(Debug)]
pub struct Event {
    device: Device,
    handle: Handle,
}

impl Stream {
    /// An event that is reached when all work queued so far is done.
    pub fn event(&self) -> Result<Event> {
        self.check_not_recording("make an event")?;
        let handle = self.device.0.with_room(|| self.device.driver().create_event(true))?;
        let event = Event { device: self.device, handle };
        self.track.flush();
        self.device.driver().record_event(event.handle, self.handle)?;
        Ok(event)
    }

    /// Makes work queued from now on wait for the event. The calling thread does not wait.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        self.check_not_recording("wait for an event")?;
        event.check_device(self.device)?;
        self.track.flush();
        self.device.driver().wait_for_event(self.handle, event.handle)
    }
}

impl Event {
    /// Whether the work before it is done.
    pub fn is_reached(&self) -> Result<bool> {
        self.device.driver().is_reached(self.handle)
    }

    /// Waits until the work before it is done.
    pub fn synchronize(&self) -> Result<()> {
        self.device.driver().synchronize_event(self.handle)
    }

    /// Waits for both events, and gives the device's time from `start` to this one.
    pub fn elapsed_since(&self, start: &Event) -> Result<Duration> {
        start.check_device(self.device)?;
        start.synchronize()?;
        self.synchronize()?;
        let milliseconds = self.device.driver().milliseconds_between(start.handle, self.handle)?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default())
    }

    fn check_device(&self, device: Device) -> Result<()> {
        if self.device == device {
            Ok(())
        } else {
            Err(Error::invalid(format!("the event is on {}, not on {device}", self.device)))
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.device.driver().destroy_event(self.handle);
    }
}
