// @ts-check
// What a worksheet shows of a run: results, or the failure and where it is.

import { h } from '../dom.js';
import { count, plural } from '../format.js';
import { resultGrid } from '../grid.js';
import { callout, note, panel } from '../widgets.js';

const MAX_RESULTS = 20, MAX_CELLS = 30000;

/** @param {import('../sql.js').Result[]} results @param {boolean} numbered whether the script had several statements */
export function resultViews(results, numbered) {
  const skipped = Math.max(results.length - MAX_RESULTS, 0);
  return [
    skipped > 0 && callout('idle', `${count(results.length)} statements ran. These are the last ${MAX_RESULTS}.`),
    ...results.slice(skipped).map((result, i) => resultView(result, numbered ? `Statement ${skipped + i + 1}` : 'Result')),
  ];
}

/** @param {import('../sql.js').Result} result @param {string} title */
function resultView(result, title) {
  const { columns, rows = [], omitted_rows: omitted = 0, notices, tag } = result;
  const shown = rows.slice(0, Math.ceil(MAX_CELLS / (columns?.length || 1))), total = rows.length + omitted;
  const summary = !columns ? tag : shown.length < total ? `The first ${count(shown.length)} of ${plural(total, 'row')}` : plural(total, 'row');
  return panel(title, note(summary), notices.map((notice) => callout('idle', notice)), columns && resultGrid(title, { ...result, rows: shown }));
}

/** Returns the index of a position, whose column counts whole characters. @param {string} script @param {number} line @param {number} column */
export function locate(script, line, column) {
  const lines = script.split('\n');
  const above = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  return above + [...lines[line - 1] ?? ''].slice(0, column - 1).join('').length;
}

/**
 * @param {import('../sql.js').Failure} failure @param {string} text all that the editor held
 * @param {number | undefined} at where in it the failure is @param {boolean} several whether several statements may have been sent
 */
export function failureView(failure, text, at, several) {
  return h('div', { role: 'alert' }, callout('failing',
    h('strong', {}, failure.message),
    failure.hint && h('p', {}, failure.hint),
    at !== undefined && excerpt(text, at),
    h('p', { class: 'note' }, failure.sqlstate && `SQLSTATE ${failure.sqlstate}. `, several && 'What earlier statements committed stays committed.')));
}

/** @param {string} text @param {number} at */
function excerpt(text, at) {
  const lines = text.slice(0, at).split('\n'), before = [...lines[lines.length - 1]];
  const [, word = '', after = ''] = /^([\p{L}\p{N}_$]+|.?)(.{0,80})/u.exec(text.slice(at)) ?? [];
  return [
    h('p', {}, `Line ${lines.length}, column ${before.length + 1}:`),
    h('pre', {}, before.slice(-80).join(''), h('mark', {}, word || ' '), after),
  ];
}
