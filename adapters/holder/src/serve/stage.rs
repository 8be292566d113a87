//! A terminal program's screen and the people who watch it.
//!
//! The *lead* is the writing viewer who typed or attached last. The screen has its size, and its terminal answers the
//! program's queries. Viewers of the screen's size get the program's own bytes; the others, and any that fall behind,
//! are painted from the emulator.

use std::time::{Duration, Instant};

use super::run::Run;
use crate::link::Link;
use crate::ready::Ready;
use crate::terminal::{Modes, Piece, Screen, Size, Window, is_typing};
use crate::wire::{Notice, Request};

/// A viewer with this much unsent gets no more until it has caught up, and then a repaint.
const MOST_BEHIND: usize = 256 << 10;
const CAUGHT_UP: usize = 1 << 10;
/// The least time between two paintings of a window.
const FRAME: Duration = Duration::from_millis(15);
/// Answers are dropped for a program that has this much input unread.
const MOST_ANSWERS: usize = 64 << 10;

pub(super) struct Stage {
    pub(super) screen: Screen,
    /// The lead is the last writer.
    viewers: Vec<Viewer>,
    /// A viewer has chosen the size, so a program's own wish no longer counts.
    sized: bool,
}

struct Viewer {
    link: Link<Request>,
    read_only: bool,
    size: Option<Size>,
    view: View,
    /// The holder's answers to queries that this terminal was sent and has not answered, in case it leaves first.
    owed: String,
}

enum View {
    /// Its terminal is a copy of the screen.
    Live,
    /// It needs a repaint, and its terminal was left with these modes.
    Stale(Modes),
    Window {
        window: Window,
        changed: bool,
        painted: Instant,
    },
}

impl Stage {
    pub(super) fn new() -> Self {
        Self { screen: Screen::new(Size::DEFAULT), viewers: Vec::new(), sized: false }
    }

    pub(super) fn links(&self) -> impl Iterator<Item = &Link<Request>> {
        self.viewers.iter().map(|viewer| &viewer.link)
    }

    /// When a window is next due to be painted.
    pub(super) fn deadline(&self) -> Option<Instant> {
        let due = |viewer: &Viewer| match viewer.view {
            View::Window { changed: true, painted, .. } if viewer.link.backlog() <= CAUGHT_UP => Some(painted + FRAME),
            _ => None,
        };
        self.viewers.iter().filter_map(due).min()
    }

    /// The size for a new run.
    pub(super) fn size_for(&mut self, wish: Option<Size>) -> Size {
        if let Some(size) = wish.filter(|_| !self.sized) {
            self.resize(size, None);
        }
        self.screen.size()
    }

    pub(super) fn admit(&mut self, mut link: Link<Request>, read_only: bool, size: Option<Size>, run: Option<&Run>) {
        link.send(&Notice::Attached);
        self.viewers.push(Viewer { link, read_only, size, view: View::Stale(Modes::default()), owed: String::new() });
        self.follow_lead(run);
    }

    /// Takes what the viewers have sent, and lets go of those that have left.
    pub(super) fn listen(&mut self, ready: &Ready, buffer: &mut Vec<u8>, mut run: Option<&mut Run>) {
        for viewer in self.viewers.iter_mut().filter(|viewer| ready.has(&viewer.link)) {
            viewer.link.receive(buffer);
        }
        while let Some((index, request)) =
            self.viewers.iter_mut().enumerate().find_map(|(index, viewer)| Some((index, viewer.link.next()?)))
        {
            let viewer = &mut self.viewers[index];
            match request {
                Request::Keys(_) if viewer.read_only => {}
                Request::Keys(keys) => {
                    viewer.owed.clear();
                    if self.lead() != Some(index) && is_typing(&keys) {
                        self.viewers[index..].rotate_left(1);
                        self.follow_lead(run.as_deref());
                    }
                    if let Some(run) = &mut run {
                        run.input.offer(&keys);
                    }
                }
                Request::Resize(size) => {
                    viewer.size = Size::reported(size).or(viewer.size);
                    viewer.invalidate(&self.screen);
                    self.follow_lead(run.as_deref());
                }
                Request::Screen => super::reply(&mut viewer.link, &Notice::Screen(self.screen.text())),
                _ => super::refuse(&mut viewer.link, "a viewer cannot control the holder".into()),
            }
        }
        let left: Vec<_> = self.viewers.extract_if(.., |viewer| viewer.link.is_closed()).collect();
        for viewer in left.iter().filter(|viewer| !viewer.read_only) {
            run.iter_mut().for_each(|run| answer(run, &viewer.owed));
            if self.lead().is_none() {
                // A phone that was here last must not leave the program in a sliver.
                let (Size { columns, rows }, least) = (self.screen.size(), Size::DEFAULT);
                self.resize(Size { columns: columns.max(least.columns), rows: rows.max(least.rows) }, run.as_deref());
            }
            self.follow_lead(run.as_deref());
        }
    }

    fn lead(&self) -> Option<usize> {
        self.viewers.iter().rposition(|viewer| !viewer.read_only)
    }

    fn follow_lead(&mut self, run: Option<&Run>) {
        if let Some(size) = self.viewers.iter().rev().filter(|viewer| !viewer.read_only).find_map(|viewer| viewer.size)
        {
            self.sized = true;
            self.resize(size, run);
        }
        // At once, so that the lead is there for the program's next query.
        self.paint(false);
    }

    fn resize(&mut self, size: Size, run: Option<&Run>) {
        if size != self.screen.size() {
            self.viewers.iter_mut().for_each(|viewer| viewer.invalidate(&self.screen));
            self.screen.resize(size);
            run.into_iter().for_each(|run| run.resize(size));
        }
    }

    /// Takes the program's output.
    pub(super) fn show(&mut self, bytes: &[u8], run: &mut Run) {
        let answers = self.broadcast(|screen, mut sink| screen.feed(bytes, &mut sink));
        answer(run, &answers);
    }

    /// Clears up after a run, and returns the screen as the program left it.
    pub(super) fn end_run(&mut self) -> String {
        let text = self.screen.unwrapped_text();
        self.broadcast(|screen, mut sink| screen.tidy(&mut sink));
        self.viewers.iter_mut().for_each(|viewer| viewer.owed.clear());
        text
    }

    /// Passes what `change` does to the screen on to the live viewers, and returns the answers that fall to the holder.
    fn broadcast(&mut self, change: impl FnOnce(&mut Screen, &mut dyn FnMut(Piece<'_>))) -> String {
        for viewer in &mut self.viewers {
            match &mut viewer.view {
                View::Window { changed, .. } => *changed = true,
                View::Live if viewer.link.backlog() > MOST_BEHIND => viewer.invalidate(&self.screen),
                View::Live | View::Stale(_) => {}
            }
        }
        let live = self.viewers.iter().enumerate().filter(|(_, viewer)| matches!(viewer.view, View::Live));
        let mut paints: Vec<_> = live.map(|(index, _)| (index, String::new())).collect();
        let (lead, mut answers) = (self.lead(), String::new());
        change(&mut self.screen, &mut |piece| match piece {
            Piece::Shown(text) => paints.iter_mut().for_each(|(_, paint)| *paint += text),
            Piece::Query(text, query) => match paints.iter_mut().find(|(index, _)| Some(*index) == lead) {
                Some((index, paint)) => {
                    *paint += text;
                    let owed = &mut self.viewers[*index].owed;
                    if query.awaited && owed.len() < MOST_ANSWERS {
                        *owed += &query.answer;
                    }
                }
                None => answers += &query.answer,
            },
        });
        paints.into_iter().for_each(|(index, paint)| self.viewers[index].send(paint));
        answers
    }

    /// Writes to the viewers, and paints those that are ready for it. With `last`, ready or not.
    pub(super) fn paint(&mut self, last: bool) {
        for viewer in &mut self.viewers {
            viewer.link.flush();
            if last || viewer.link.backlog() <= CAUGHT_UP {
                viewer.catch_up(&self.screen, last);
            }
        }
    }

    /// Paints each viewer for the last time.
    pub(super) fn close(mut self) -> Vec<Link<Request>> {
        self.paint(true);
        self.viewers.into_iter().map(|viewer| viewer.link).collect()
    }
}

impl Viewer {
    fn send(&mut self, paint: String) {
        if !paint.is_empty() {
            self.link.send(&Notice::Paint(paint.into()));
            self.link.flush();
        }
    }

    fn invalidate(&mut self, screen: &Screen) {
        self.view = View::Stale(match &self.view {
            View::Live => screen.modes().clone(),
            View::Stale(modes) => modes.clone(),
            View::Window { window, .. } => window.modes.clone(),
        });
    }

    fn catch_up(&mut self, screen: &Screen, at_once: bool) {
        let size = self.size.unwrap_or(screen.size());
        let paint = match &mut self.view {
            View::Stale(modes) if size == screen.size() => {
                let paint = modes.undo() + &screen.repaint();
                self.view = View::Live;
                paint
            }
            View::Stale(modes) => {
                let mut window = Window::default();
                let paint = modes.undo() + &window.update(screen, size);
                self.view = View::Window { window, changed: false, painted: Instant::now() };
                paint
            }
            View::Window { window, changed, painted } if *changed && (at_once || painted.elapsed() >= FRAME) => {
                (*changed, *painted) = (false, Instant::now());
                window.update(screen, size)
            }
            View::Live | View::Window { .. } => return,
        };
        self.send(paint);
    }
}

fn answer(run: &mut Run, answers: &str) {
    if run.input.backlog() < MOST_ANSWERS {
        run.input.offer(answers.as_bytes());
    }
}
