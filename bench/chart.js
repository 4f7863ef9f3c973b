// The ratios as an SVG bar chart, on a logarithmic scale.
import { figure } from './report.js';

const [LABELS, BARS, MARGIN, ROW, TOP] = [540, 320, 70, 24, 46];

const escaped = (text) =>
  text.replaceAll('`', '').replace(/[&<>]/g, (c) => `&#${c.charCodeAt(0)};`);

export function chart(ratios) {
  const powers = ratios.map(({ ratio }) => Math.log10(ratio));
  const [least, most] = [Math.floor(Math.min(0, ...powers)), Math.ceil(Math.max(1, ...powers))];
  const x = (power) => Math.round(LABELS + ((power - least) / (most - least)) * BARS);
  const [width, height] = [LABELS + BARS + MARGIN, TOP + ratios.length * ROW + 10];

  const grid = Array.from({ length: most - least + 1 }, (_, index) => least + index).flatMap(
    (power) => [
      `<path d="M${x(power)} ${TOP - 4}V${height - 8}" stroke="${power === 0 ? '#444' : '#ddd'}"/>`,
      `<text x="${x(power)}" y="${TOP - 10}" text-anchor="middle">${figure(10 ** power)}x</text>`,
    ],
  );
  const bars = ratios.flatMap(({ label, ratio }, index) => {
    const y = TOP + index * ROW;
    const [left, right] = [x(0), x(powers[index])].sort((a, b) => a - b);
    return [
      `<text x="${LABELS - 10}" y="${y + 14}" text-anchor="end">${escaped(label)}</text>`,
      `<rect x="${left}" y="${y + 2}" width="${right - left}" height="16" fill="${ratio < 1 ? '#c8553d' : '#2a7ab0'}"/>`,
      `<text x="${right + 5}" y="${y + 14}">${figure(ratio)}x</text>`,
    ];
  });
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="sans-serif" font-size="12" fill="#222">`,
    `<rect width="${width}" height="${height}" fill="#fff"/>`,
    '<text x="12" y="20" font-size="14" font-weight="bold">How many times faster hoststate is than the peer</text>',
    ...grid,
    ...bars,
    '</svg>\n',
  ].join('\n');
}
