// Ages are counted on the server's clock, because the server wrote the times.

/** The Date header has whole seconds and arrives late, so a smaller difference says nothing. */
const NOISE = 5000;

let ahead = 0;

export function setClock(dateHeader) {
  const difference = Date.parse(dateHeader) - Date.now();
  if (!Number.isNaN(difference)) ahead = Math.abs(difference) > NOISE ? difference : 0;
}

export function secondsSince(timestamp) {
  return (Date.now() + ahead - Date.parse(timestamp)) / 1000;
}
