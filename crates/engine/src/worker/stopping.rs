//! Stopping the server.
//!
//! Invariant: unless it is forced, it stops only once the data is on disk as the settings ask, and
//! acknowledges nothing after that.

use levee_config::{Config, Stop};

use super::{Access, Worker};
use crate::engine::Pause;
use crate::persistence::Job;

impl Worker<'_> {
    /// Stops the server as a signal asks, and says whether that is settled, one way or the other.
    /// It is not while a script that has written is running and there is something to save.
    pub fn stop_for_signal(&mut self, how: impl Fn(&Config) -> Stop) -> bool {
        let mut is_settled = false;
        self.alone(|worker| {
            worker.catch_up();
            _ = worker.stop(how(worker.config()));
            is_settled = true;
        });
        let how = how(self.config());
        if !is_settled && !self.would_save(how) {
            _ = self.stop(how);
            return true;
        } else if !is_settled {
            self.engine.scripting.overdue.kill_any();
        }
        is_settled
    }

    fn would_save(&self, how: Stop) -> bool {
        how.saves.unwrap_or(!self.config().save.is_empty()) && !self.rules.is_loading
    }

    /// Puts the data on disk and stops the server, or logs why it cannot. Unless the worker is
    /// alone, only the log is written.
    pub(crate) fn stop(&mut self, how: Stop) -> Result<(), String> {
        if self.rules.is_stopped {
            // A script may have been cut short since, and what it left must not be saved.
            return Ok(());
        } else if let Err(reason) = self.secure_data(how) {
            if !how.is_forced {
                tracing::error!("Not stopping, since data would be lost: {reason}");
                return Err(reason);
            }
            tracing::warn!("Stopping though data will be lost: {reason}");
        }
        if self.access == Access::Alone && !self.rules.is_loading {
            self.vouch_at_stop();
        }
        // The rules keep the log, so replies that wait for what it never took are not let out.
        self.disk().close_log();
        // Nothing may be acknowledged from here on.
        let pause = Some(Pause { until_ms: i64::MAX, reads_too: true });
        let patience_s = if how.is_immediate { 0 } else { self.config().shutdown_timeout };
        self.engine.replication.lock().farewell_ms = self.now_ms() + i64::from(patience_s) * 1000;
        self.change_rules(|rules| (rules.pause, rules.is_stopped) = (pause, true));
        self.engine.host.shut_down();
        Ok(())
    }

    fn secure_data(&mut self, how: Stop) -> Result<(), String> {
        if self.rules.is_loading {
            return Ok(());
        } else if self.access != Access::Alone {
            return if self.config().appendonly { self.sync_sound_log() } else { Ok(()) };
        }
        self.post_records();
        self.cancel(Job::Save);
        if self.disk().log_sizes().is_some() {
            self.cancel(Job::Rewrite);
        }
        self.finish_job();
        let logged = if self.config().appendonly && self.sync_sound_log().is_err() {
            self.run_job(Job::Rewrite)
        } else {
            // Nothing is lost if this fails: the cache starts cold, or Redis must not be given the log.
            if self.config().appendonly && (self.has_gap() || self.has_logged_purges()) {
                _ = self.run_job(Job::Rewrite);
            }
            Ok(())
        };
        let saved = if self.would_save(how) { self.run_job(Job::Save) } else { Ok(()) };
        logged.and(saved)
    }
}
