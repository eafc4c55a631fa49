use std::time::Duration;

use tickwright_engine::{Rate, hz};

/// A type that a parameter can have, read from text as people type it.
pub trait Value: Sized {
    /// What to call it in a list of parameters, such as "duration".
    fn kind() -> String;

    /// Reads text with no space around it. The error says what would be accepted.
    fn parse(text: &str) -> Result<Self, String>;
}

macro_rules! whole_numbers {
    ($($integer:ty),*) => {$(
        impl Value for $integer {
            fn kind() -> String {
                "whole number".into()
            }

            fn parse(text: &str) -> Result<Self, String> {
                let (least, most) = (<$integer>::MIN, <$integer>::MAX);
                let help = |_| format!("give a whole number from {least} to {most}");
                text.replace('_', "").parse().map_err(help)
            }
        }
    )*};
}
whole_numbers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

macro_rules! real_numbers {
    ($($float:ty),*) => {$(
        impl Value for $float {
            fn kind() -> String {
                "number".into()
            }

            fn parse(text: &str) -> Result<Self, String> {
                let number = text.parse().ok().filter(|number: &Self| number.is_finite());
                number.ok_or_else(|| "give a finite number, such as 0.25".into())
            }
        }
    )*};
}
real_numbers!(f32, f64);

impl Value for bool {
    fn kind() -> String {
        "true or false".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        text.to_lowercase().parse().map_err(|_| "give true or false".into())
    }
}

impl Value for String {
    fn kind() -> String {
        "text".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

impl Value for Duration {
    fn kind() -> String {
        "duration".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        if text.parse::<f64>().is_ok_and(|number| number.is_finite() && number >= 0.0) {
            return Err(format!("add a unit, as in {text}ms or {text}s"));
        }
        humantime::parse_duration(&text.to_lowercase())
            .map_err(|_| "give a duration such as 250us, 50ms, 1.5s or 2min".into())
    }
}

impl Value for Rate {
    fn kind() -> String {
        "period or Hz".into()
    }

    fn parse(text: &str) -> Result<Self, String> {
        let text = text.to_lowercase();
        let rate = match text.strip_suffix("hz") {
            Some(frequency) => f64::parse(frequency.trim_end()).ok().filter(|&it| it > 0.0).map(hz),
            None if f64::parse(&text).is_ok_and(|number| number > 0.0) => {
                return Err(format!("add a unit, as in {text}ms or {text}Hz"));
            }
            None => Duration::parse(&text).ok().filter(|it| !it.is_zero()).map(Rate::Period),
        };
        rate.ok_or_else(|| "give a period or a frequency above zero, such as 50ms or 30Hz".into())
    }
}

impl<T: Value> Value for Vec<T> {
    fn kind() -> String {
        format!("{}, …", T::kind())
    }

    fn parse(text: &str) -> Result<Self, String> {
        let parse = |item: &str| T::parse(item).map_err(|help| format!("for `{item}`, {help}"));
        text.split(',').map(str::trim).map(parse).collect()
    }
}

impl<T: Value, const N: usize> Value for [T; N] {
    fn kind() -> String {
        format!("{N} × {}", T::kind())
    }

    fn parse(text: &str) -> Result<Self, String> {
        Vec::parse(text)?.try_into().map_err(|_| format!("give {N} values with commas between"))
    }
}
