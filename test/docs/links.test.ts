// Every link between the project's pages leads to a file, and to a heading if it names one.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { root } from '../support/index.ts';

const folders = ['.', 'docs', ...readdirSync(join(root, 'examples')).map((name) => `examples/${name}`)];
const pages = folders
  .flatMap((folder) => readdirSync(join(root, folder)).map((name) => join(folder, name)))
  .filter((page) => page.endsWith('.md'));
const prose = (page) => readFileSync(join(root, page), 'utf8').replace(/^```[\s\S]*?^```/gm, '');
const anchorOf = (heading) =>
  heading
    .toLowerCase()
    .replace(/[^\w -]/g, '')
    .replaceAll(' ', '-');

function leadsSomewhere(page, link) {
  const [file, anchor] = link.split('#');
  const target = file ? join(dirname(page), file) : page;
  if (!existsSync(join(root, target))) return false;
  const headings = anchor ? (prose(target).match(/(?<=^#+ ).*/gm) ?? []) : [];
  return !anchor || headings.map(anchorOf).includes(anchor);
}

test('no link is dead', () => {
  const links = pages.flatMap((page) =>
    (prose(page).match(/(?<=\]\()(?!https?:)[^)\s]+(?=\))/g) ?? []).map((link) => [page, link]),
  );
  expect(links.length).toBeGreaterThan(100);
  expect(links.filter(([page, link]) => !leadsSomewhere(page, link))).toEqual([]);
});
