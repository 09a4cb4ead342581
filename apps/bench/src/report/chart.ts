import type { Bar, Panel } from './section.js';

const COLUMNS = 2;
const MARGIN = 24;
const PANEL_WIDTH = 440;
const HEADING_HEIGHT = 48;
const LINE_HEIGHT = 21;
const LABEL_WIDTH = 172;
const LONGEST_BAR = 195;
const GAP = 18;

const STYLE = `
text { font: 12px -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif; fill: #1f2328 }
.title { font-size: 14px; font-weight: 600 }
.note { fill: #59636e }
.label { text-anchor: end }
.ours text { font-weight: 600 }
.ours rect { fill: #d6204b }
.peer rect, .java rect { fill: #8593a3 }
.floor rect { fill: #d5dae0 }
.floor text { fill: #59636e }`;

function text(x: number, y: number, content: string, className = 'value'): string {
  const escaped = content.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
  return `<text x="${x}" y="${y}" class="${className}">${escaped}</text>`;
}

function drawBar(bar: Bar, line: number, largest: number): string {
  const y = HEADING_HEIGHT + line * LINE_HEIGHT;
  const width = Math.max(1, Math.round((LONGEST_BAR * bar.value) / largest));
  return [
    `<g class="${bar.role}">`,
    text(LABEL_WIDTH - 8, y + 12, bar.label, 'label'),
    `<rect x="${LABEL_WIDTH}" y="${y}" width="${width}" height="15" rx="2"/>`,
    text(LABEL_WIDTH + width + 6, y + 12, bar.text),
    '</g>',
  ].join('');
}

/** The best bar comes first, and every scale is linear from zero. */
function drawPanel({ title, unit, better, bars }: Panel, x: number, y: number): string {
  const ascending = bars.toSorted((a, b) => a.value - b.value);
  const largest = ascending.at(-1)!.value;
  const ranked = better === 'lower' ? ascending : ascending.toReversed();
  return [
    `<g transform="translate(${x} ${y})">`,
    text(0, 16, title, 'title'),
    text(0, 34, `${unit} (${better} is better)`, 'note'),
    ...ranked.map((bar, line) => drawBar(bar, line, largest)),
    '</g>',
  ].join('\n');
}

export function drawChart(panels: readonly Panel[], machine: string): string {
  const drawn: string[] = [];
  let y = MARGIN;
  for (let first = 0; first < panels.length; first += COLUMNS) {
    const row = panels.slice(first, first + COLUMNS);
    drawn.push(...row.map((panel, column) => drawPanel(panel, MARGIN + column * PANEL_WIDTH, y)));
    y += HEADING_HEIGHT + LINE_HEIGHT * Math.max(...row.map(({ bars }) => bars.length)) + GAP;
  }
  const notes = [
    'A library that polls is shown at the delay that suits it best in each chart. ≥ marks a wait still open when its slice ended.',
    machine,
  ];
  const width = 2 * MARGIN + COLUMNS * PANEL_WIDTH;
  const height = y + notes.length * LINE_HEIGHT + MARGIN / 2;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img">`,
    '<title>nestjs-rlock beside other Redis locks</title>',
    `<style>${STYLE}</style>`,
    '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
    ...drawn,
    ...notes.map((note, line) => text(MARGIN, y + 12 + line * LINE_HEIGHT, note, 'note')),
    '</svg>\n',
  ].join('\n');
}
