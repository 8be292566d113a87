//! The screen of a terminal program: an emulator without history, and the modes that the emulator does not keep.
//! Nothing here does I/O.

mod modes;
mod paint;
mod queries;
mod scanner;

use unicode_width::UnicodeWidthChar;

pub(crate) use modes::{Modes, RESTORE_TITLE, SAVE_TITLE};
pub(crate) use paint::Window;
pub(crate) use queries::{Query, is_typing};
pub(crate) use scanner::{Csi, Scanner, Token};

/// The emulator frees scrolled rows only between calls, so it is given little at a time.
const TEXT_AT_ONCE: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Size {
    pub(crate) columns: u16,
    pub(crate) rows: u16,
}

impl Size {
    pub(crate) const DEFAULT: Self = Self { columns: 80, rows: 24 };
    const LARGEST: Self = Self { columns: 1000, rows: 500 };

    /// A size as a terminal reports it, cut to the limit. A terminal that does not know its size reports 0.
    pub(crate) fn reported((columns, rows): (u16, u16)) -> Option<Self> {
        let size = Self { columns: columns.min(Self::LARGEST.columns), rows: rows.min(Self::LARGEST.rows) };
        (columns > 0 && rows > 0).then_some(size)
    }
}

/// A piece of output, by where it may go.
pub(crate) enum Piece<'a> {
    /// For every terminal that shows the screen.
    Shown(&'a str),
    /// For one terminal at most.
    Query(&'a str, Query),
}

pub(crate) struct Screen {
    scanner: Scanner,
    parser: avt::Parser,
    emulator: avt::Terminal,
    modes: Modes,
    size: Size,
}

impl Screen {
    pub(crate) fn new(size: Size) -> Self {
        let emulator = avt::Terminal::new(size.columns.into(), size.rows.into()).expect("a Size is never zero");
        Self { scanner: Scanner::default(), parser: avt::Parser::new(), emulator, modes: Modes::default(), size }
    }

    pub(crate) fn size(&self) -> Size {
        self.size
    }

    pub(crate) fn modes(&self) -> &Modes {
        &self.modes
    }

    pub(crate) fn resize(&mut self, size: Size) {
        self.size = size;
        self.emulator.resize(size.columns.into(), size.rows.into());
        // Terminals reset their margins when they are resized.
        self.modes.follow(Token::Sequence("\x1b[r"));
    }

    /// Takes the program's output, cut anywhere, and passes it on in pieces that end between sequences.
    pub(crate) fn feed(&mut self, bytes: &[u8], sink: &mut impl FnMut(Piece<'_>)) {
        let Self { scanner, parser, emulator, modes, .. } = self;
        let mut draw = |emulator: &mut avt::Terminal, text: &str| parser.feed(text).for_each(|f| emulator.execute(f));
        scanner.feed(bytes, &mut |token| {
            let (Token::Text(text) | Token::Sequence(text) | Token::String(text)) = token;
            if let Some(query) = queries::recognise(token, modes, emulator) {
                return sink(Piece::Query(text, query));
            }
            modes.follow(token);
            match token {
                Token::Text(_) => {
                    let mut rest = not_scrolled_away(text, emulator, modes);
                    while !rest.is_empty() {
                        let (some, more) = rest.split_at(rest.floor_char_boundary(TEXT_AT_ONCE));
                        if some.is_ascii() {
                            draw(emulator, some);
                        } else {
                            // The emulator would give a combining mark a cell, and put all that follows out of place.
                            some.split(|c: char| c.width() == Some(0)).for_each(|part| draw(emulator, part));
                        }
                        rest = more;
                    }
                }
                Token::Sequence(_) => match Csi::parse(text).filter(|csi| (csi.marker, csi.action) == ("", "t")) {
                    // A viewer's window and its stack of titles are not the program's.
                    Some(csi) if csi.number(0) == 23 => return sink(Piece::Shown(&modes.title_sequence())),
                    Some(_) => return,
                    None => draw(emulator, text),
                },
                Token::String(_) => {}
            }
            sink(Piece::Shown(text));
        });
    }

    /// Clears up after a program that has ended: its modes are undone, and the cursor is on a fresh line below its
    /// text. What it left on the alternate screen, often the reason that it ended, is copied to the main one.
    pub(crate) fn tidy(&mut self, sink: &mut impl FnMut(Piece<'_>)) {
        self.scanner = Scanner::default();
        let mut left_behind = String::new();
        if self.modes.on_alternate_screen() {
            paint::lines(self.emulator.screen(), &mut left_behind);
        }
        let undo = self.modes.undo();
        self.feed(undo.as_bytes(), &mut |_| {});
        sink(Piece::Shown(&undo));
        self.modes = Modes::default();
        for text in [String::new(), left_behind] {
            self.feed(text.as_bytes(), sink);
            let (used, mut fresh_line) = (paint::used_rows(self.emulator.screen()), String::from("\r"));
            if self.emulator.cursor().row < used {
                paint::go_to(0, used - 1, &mut fresh_line);
                fresh_line.push('\n');
            }
            self.feed(fresh_line.as_bytes(), sink);
        }
    }

    /// The sequences that make a terminal of this size, with no modes set, a copy of this one.
    pub(crate) fn repaint(&self) -> String {
        paint::whole(&self.emulator, &self.modes)
    }

    /// The rows as plain text, without blanks at their ends or blank rows at the end.
    pub(crate) fn text(&self) -> String {
        let rows: Vec<_> = self.emulator.screen().visible_rows().map(|row| row.text().trim_end().to_owned()).collect();
        rows.join("\n").trim_end().to_owned()
    }

    /// As [`text`](Self::text), but a line that was too long for its row is whole again.
    pub(crate) fn unwrapped_text(&self) -> String {
        let rows = self.emulator.screen().visible_rows().map(|row| match row.wraps_to_next() {
            true => row.text(),
            false => format!("{}\n", row.text().trim_end()),
        });
        rows.collect::<String>().trim_end().to_owned()
    }
}

/// The end of `text` that is enough to leave the screen as all of it would. Drawing lines that scroll away unseen would
/// be most of the cost of a flood.
fn not_scrolled_away<'a>(text: &'a str, emulator: &avt::Terminal, modes: &Modes) -> &'a str {
    let rows = emulator.size().1;
    if emulator.cursor().row + 1 < rows || !modes.scrolls_whole(rows) {
        return text;
    }
    // From the bottom row, that many newlines replace every row. Only a shift of character set would outlast them.
    let split = text.rmatch_indices('\n').nth(rows - 1).and_then(|(at, _)| text.split_at_checked(at.checked_sub(1)?));
    match split {
        Some((gone, kept)) if kept.starts_with('\r') && !gone.contains('\x0e') && !gone.contains('\x0f') => kept,
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::arbitrary::{cases, chunks, cuts, terminal_bytes};

    const SMALL: Size = Size { columns: 20, rows: 6 };

    /// What viewers are shown, and what the holder would answer.
    fn feed(screen: &mut Screen, bytes: &[u8]) -> (String, String) {
        let (mut shown, mut answers) = (String::new(), String::new());
        screen.feed(bytes, &mut |piece| match piece {
            Piece::Shown(text) => shown += text,
            Piece::Query(_, query) => answers += &query.answer,
        });
        (shown, answers)
    }

    fn showing(size: Size, bytes: &[u8]) -> Screen {
        let mut screen = Screen::new(size);
        feed(&mut screen, bytes);
        screen
    }

    fn picture(screen: &Screen) -> (Vec<Vec<avt::Cell>>, avt::Cursor) {
        (screen.emulator.screen().visible_rows().map(|row| row.cells().to_vec()).collect(), screen.emulator.cursor())
    }

    #[test]
    fn queries_are_answered_from_the_state_at_that_point_and_not_shown() {
        let output = b"ab\x1b[6n\x1b[?2004h\x1b[?2004$p\x1b[3;5r\x1b[?6h\n\x1b[6n\x1b[18t\x1b]52;c;?\x07";
        let (shown, answers) = feed(&mut Screen::new(SMALL), output);
        assert_eq!(shown, "ab\x1b[?2004h\x1b[3;5r\x1b[?6h\n");
        assert_eq!(answers, "\x1b[1;3R\x1b[?2004;1$y\x1b[2;1R\x1b[8;6;20t");
    }

    #[test]
    fn a_combining_mark_takes_no_cell() {
        assert_eq!(feed(&mut Screen::new(SMALL), "e\u{301}\x1b[6n".as_bytes()).1, "\x1b[1;2R");
    }

    #[test]
    fn a_repaint_uses_nothing_that_only_the_emulator_knows() {
        let repaint = showing(SMALL, b"\x1b7--------------------\x1b[?1049h\x1b[38;5;99mx").repaint();
        assert!(repaint.is_ascii() && !repaint.contains(['b', 'P', ':']), "{repaint:?}");
    }

    #[test]
    fn a_viewer_that_joins_on_the_alternate_screen_returns_to_the_main_screens_style() {
        let mut screen = showing(SMALL, b"\x1b[31m\x1b[?1049h");
        let mut viewer = showing(SMALL, screen.repaint().as_bytes());
        feed(&mut viewer, feed(&mut screen, b"\x1b[?1049lred").0.as_bytes());
        assert_eq!(picture(&viewer), picture(&screen));
    }

    #[test]
    fn what_a_dead_program_left_on_the_alternate_screen_stays_readable() {
        let mut screen = showing(SMALL, b"before\r\n\x1b[?1049h\x1b[Hpanicked\x1b[?1000h\x1b]2;unfinished");
        screen.tidy(&mut |_| {});
        feed(&mut screen, b"next");
        assert_eq!(screen.text(), "before\npanicked\nnext");
        assert_eq!(screen.modes, Modes::default());
    }

    #[test]
    fn a_small_window_shows_the_left_part_of_the_rows_up_to_the_cursor() {
        let (screen, size) = (showing(SMALL, "one\r\nabc界\r\nthree".as_bytes()), Size { columns: 4, rows: 2 });
        assert_eq!(showing(size, Window::default().update(&screen, size).as_bytes()).text(), "abc\nthre");
    }

    proptest! {
        #![proptest_config(cases(500))]

        #[test]
        fn chunking_changes_neither_the_screen_nor_what_is_passed_on(bytes in terminal_bytes(), cuts in cuts()) {
            let (mut whole, mut cut) = (Screen::new(SMALL), Screen::new(SMALL));
            let passed: (String, String) = chunks(&bytes, &cuts).map(|chunk| feed(&mut cut, chunk)).collect();
            prop_assert_eq!(passed, feed(&mut whole, &bytes));
            prop_assert_eq!(picture(&cut), picture(&whole));
        }

        #[test]
        fn a_viewer_that_joins_at_any_byte_keeps_the_same_picture(bytes in terminal_bytes(), at: prop::sample::Index) {
            let (before, after) = bytes.split_at(at.index(bytes.len() + 1));
            let mut screen = showing(SMALL, before);
            let mut viewer = showing(SMALL, b"old\r\ntext");
            prop_assert_eq!(feed(&mut viewer, screen.repaint().as_bytes()).1, "");
            prop_assert_eq!(picture(&viewer), picture(&screen));
            feed(&mut viewer, feed(&mut screen, after).0.as_bytes());
            prop_assert_eq!(picture(&viewer), picture(&screen));
        }

        #[test]
        fn a_larger_window_shows_the_same_text(steps in prop::collection::vec(terminal_bytes(), 1..4)) {
            let size = Size { columns: 25, rows: 8 };
            let (mut screen, mut viewer, mut window) = (Screen::new(SMALL), Screen::new(size), Window::default());
            for bytes in steps {
                feed(&mut screen, &bytes);
                feed(&mut viewer, window.update(&screen, size).as_bytes());
                prop_assert_eq!(viewer.text(), screen.text());
            }
        }

        #[test]
        fn any_output_survives_any_resize(steps in prop::collection::vec((terminal_bytes(), 1..30u16, 1..9u16), 1..4)) {
            let mut screen = Screen::new(SMALL);
            for (bytes, columns, rows) in steps {
                feed(&mut screen, &bytes);
                screen.resize(Size { columns, rows });
                prop_assert_eq!(showing(screen.size, screen.repaint().as_bytes()).text(), screen.text());
            }
        }
    }
}
