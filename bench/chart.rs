//! A bar for each comparison, as SVG.

const LEFT: f64 = 470.0;
const ROW: usize = 26;
const BARS: f64 = 320.0;

pub fn draw(results: &[(String, f64)]) -> String {
    let scale = BARS / results.iter().map(|(_, speed)| *speed).fold(2.0, f64::max);
    let height = (results.len() + 2) * ROW;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='860' height='{height}' \
         font-family='sans-serif' font-size='13'>\n<rect width='100%' height='100%' fill='white'/>\n"
    );
    for (times, label) in [(1.0, "as fast"), (2.0, "twice")] {
        let x = LEFT + times * scale;
        svg += &format!(
            "<path d='M{x:.0} {ROW}V{height}' stroke='#bbb'/>\
             <text x='{x:.0}' y='18' text-anchor='middle' fill='#555'>{label}</text>\n"
        );
    }
    for (i, (name, speed)) in results.iter().enumerate() {
        let (top, width, name) = ((i + 1) * ROW + 8, speed * scale, name.replace('`', ""));
        let (line, label, figure) = (top + 14, LEFT - 8.0, LEFT + width + 6.0);
        let colour = if name.ends_with("no protection") { "#aaa" } else { "#336791" };
        svg += &format!(
            "<text x='{label}' y='{line}' text-anchor='end'>{name}</text>\
             <rect x='{LEFT}' y='{top}' width='{width:.0}' height='18' fill='{colour}'/>\
             <text x='{figure:.0}' y='{line}'>{speed:.2}x</text>\n"
        );
    }
    svg + "</svg>\n"
}
