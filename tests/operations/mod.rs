mod alarms;
mod audit;
mod doctor;
mod keys;
mod metrics;
mod roles;
mod secrets;
mod template;
