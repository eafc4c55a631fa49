//! The maps of ROS's `map_server`: a YAML file and an image, read by Nav2's rules.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use image::{DynamicImage, ImageDecoder, ImageReader, Rgba};
use serde::Deserialize;
use tickwright_space::{Cell, Grid, Occupancy, Pose};

use crate::file::{check_resolution, check_size, read_bytes, read_text};
use crate::{MapError, MapFault};

/// Beyond this many metres from the origin, positions lose the precision that contacts need.
const MAX_ORIGIN: f64 = 1e7;

/// Loads the ROS map that the YAML file at `path` describes.
pub fn load_ros_map(path: impl AsRef<Path>) -> Result<Grid<Occupancy>, MapError> {
    let path = path.as_ref();
    let description = Description::read(path).map_err(|fault| fault.in_file(path))?;
    let image_path = path.with_file_name("").join(&description.image);
    let image = read_image(&image_path).map_err(|fault| fault.in_file(&image_path))?;

    let (width, height) = (image.width() as usize, image.height() as usize);
    let grid = if let Some(shades) = image.as_luma8() {
        // Most maps are grey, and a table of their shades is ten times as quick.
        let grey = |shade| Rgba([shade, shade, shade, u8::MAX].map(|it| u16::from(it) * 257));
        let table: Vec<_> = (0..=u8::MAX).map(|shade| description.occupancy(grey(shade))).collect();
        let shade = |Cell { x, y }| usize::from(shades.as_raw()[(height - 1 - y) * width + x]);
        Grid::from_fn(width, height, description.resolution, |cell| table[shade(cell)])
    } else {
        let mut grid = Grid::from_fn(width, height, description.resolution, |_| Occupancy::Unknown);
        // A row at a time, because a whole image in 16-bit colour is many times the size of its map.
        for (top_down, y) in (0..).zip((0..height).rev()) {
            let row = image.crop_imm(0, top_down, image.width(), 1).into_rgba16();
            for (x, &pixel) in row.pixels().enumerate() {
                grid[Cell { x, y }] = description.occupancy(pixel);
            }
        }
        grid
    };
    let [x, y, yaw] = description.origin;
    Ok(grid.with_origin(Pose::new(x, y, yaw)))
}

fn read_image(path: &Path) -> Result<DynamicImage, MapFault> {
    let undecodable = |error: image::ImageError| MapFault::Image(error.to_string());
    let reader = ImageReader::new(Cursor::new(read_bytes(path)?)).with_guessed_format()?;
    let decoder = reader.into_decoder().map_err(undecodable)?;
    let (width, height) = decoder.dimensions();
    check_size(width as usize, height as usize)?;
    DynamicImage::from_decoder(decoder).map_err(undecodable)
}

#[derive(Deserialize)]
struct Description {
    image: PathBuf,
    resolution: f64,
    origin: [f64; 3],
    negate: Flag,
    occupied_thresh: f64,
    free_thresh: f64,
    #[serde(default)]
    mode: Mode,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Flag(bool);

impl TryFrom<String> for Flag {
    type Error = MapFault;

    fn try_from(text: String) -> Result<Self, MapFault> {
        match (text.to_lowercase().as_str(), text.parse::<i64>()) {
            (_, Ok(number)) => Ok(Self(number != 0)),
            ("true" | "yes" | "on", _) => Ok(Self(true)),
            ("false" | "no" | "off", _) => Ok(Self(false)),
            _ => Err(MapFault::value("negate", format!("`{text}`"), "0, 1, true or false")),
        }
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "String")]
enum Mode {
    #[default]
    Trinary,
    Scale,
    Raw,
}

impl TryFrom<String> for Mode {
    type Error = MapFault;

    fn try_from(name: String) -> Result<Self, MapFault> {
        match name.to_lowercase().as_str() {
            "trinary" => Ok(Self::Trinary),
            "scale" => Ok(Self::Scale),
            "raw" => Ok(Self::Raw),
            _ => Err(MapFault::value("mode", format!("`{name}`"), "trinary, scale or raw")),
        }
    }
}

impl Description {
    fn read(path: &Path) -> Result<Self, MapFault> {
        let description: Self = serde_saphyr::from_str(&read_text(path)?)
            .map_err(|error| MapFault::Yaml(error.to_string()))?;
        description.check()?;
        Ok(description)
    }

    fn check(&self) -> Result<(), MapFault> {
        check_resolution("resolution", self.resolution)?;
        if !self.origin.iter().all(|part| part.abs() <= MAX_ORIGIN) {
            let expected = format!("[x, y, yaw], each within {MAX_ORIGIN} of zero");
            return Err(MapFault::value("origin", format!("{:?}", self.origin), expected));
        }
        if !(0.0..=1.0).contains(&self.occupied_thresh) {
            return Err(MapFault::value("occupied_thresh", self.occupied_thresh, "from 0 to 1"));
        }
        if !(0.0..=self.occupied_thresh).contains(&self.free_thresh) {
            let expected = format!("from 0 to `occupied_thresh`, {}", self.occupied_thresh);
            return Err(MapFault::value("free_thresh", self.free_thresh, expected));
        }
        Ok(())
    }

    fn occupancy(&self, Rgba([red, green, blue, alpha]): Rgba<u16>) -> Occupancy {
        let sum = u32::from(red) + u32::from(green) + u32::from(blue);
        let shade = f64::from(sum) / (3.0 * f64::from(u16::MAX));
        let chance = if self.negate.0 { shade } else { 1.0 - shade };
        match self.mode {
            _ if alpha < u16::MAX => Occupancy::Unknown,
            Mode::Raw => match (shade * 255.0).round() as u8 {
                0 => Occupancy::Free,
                cost @ 1..100 => Occupancy::Costly(cost),
                100 => Occupancy::Occupied,
                _ => Occupancy::Unknown,
            },
            _ if chance >= self.occupied_thresh => Occupancy::Occupied,
            _ if chance <= self.free_thresh => Occupancy::Free,
            Mode::Trinary => Occupancy::Unknown,
            Mode::Scale => {
                let share = (chance - self.free_thresh) / (self.occupied_thresh - self.free_thresh);
                Occupancy::Costly(((share * 100.0).round() as u8).clamp(1, 99))
            }
        }
    }
}
