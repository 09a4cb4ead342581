import { times } from './figures.js';
import type { Section } from './section.js';

export function summaryTable(sections: readonly Section[]): string[][] {
  const lines = sections.flatMap(({ title, headlines = [] }) =>
    headlines.map(({ aspect, ours, bestPeer = '', toPeer = '', toFloor = '' }) => [
      aspect ? `${title}: ${aspect}` : title,
      ours,
      bestPeer,
      toPeer,
      toFloor,
    ]),
  );
  return [['Work', 'nestjs-rlock', 'Best peer', 'Ours ÷ peer', 'Ours ÷ floor'], ...lines];
}

/** The worst ratio to a peer comes first, and lines without a peer come last. */
export function kindsTable(sections: readonly Section[]): string[][] {
  const show = (ratio: number | undefined): string => (ratio === undefined ? '' : times(ratio));
  const lines = sections
    .flatMap(({ title, kindLines = [] }) => kindLines.map((line) => ({ title, ...line })))
    .toSorted((a, b) => (a.toPeer ?? Number.MAX_VALUE) - (b.toPeer ?? Number.MAX_VALUE))
    .map(({ title, aspect, callers, service, decorator = '', bestPeer = '', ...ratios }) => [
      aspect ? `${title}: ${aspect}` : title,
      callers,
      service,
      decorator,
      bestPeer,
      ...[ratios.toPeer, ratios.toNoLock, ratios.toPlainLock, ratios.toLastRelease].map(show),
    ]);
  const ratios = [
    'Slower ÷ peer',
    'Slower ÷ no lock',
    'Service ÷ our plain lock',
    'Service ÷ last release',
  ];
  const header = ['Work', 'Callers', 'Service', 'Decorator', 'Best peer', ...ratios];
  // Each store has yardsticks that the other lacks.
  const isUsed = header.map((_, column) => lines.some((line) => line[column] !== ''));
  return [header, ...lines].map((line) => line.filter((_, column) => isUsed[column]));
}

export function targetTable(sections: readonly Section[]): string[][] {
  const lines = sections.flatMap(({ title, targets }) =>
    targets
      .filter((target) => target !== undefined)
      .map(({ goal, reached, met }, n) => [
        n === 0 ? title : '',
        goal,
        reached,
        met ? 'met' : 'missed',
      ]),
  );
  return [['Work', 'Target', 'Reached', 'Result'], ...lines];
}

export function peerWinsOf(sections: readonly Section[]): string[] {
  const wins = sections.flatMap(({ title, peerWins = [] }) =>
    peerWins.map((win) => `${title}. ${win}.`),
  );
  return wins.length > 0 ? wins : ['Nowhere in this run.'];
}
