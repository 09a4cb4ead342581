import { readFileSync } from 'node:fs';
import type { Page } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { watched } from '../support/promises.js';
import { until } from '../support/until.js';
import { chromiumPath, startBrowser } from './support/browser.js';
import { OPENING_MS, openShop } from './support/shop.js';

let shop: Awaited<ReturnType<typeof openShop>>;
beforeAll(async () => {
  shop = await openShop({}, 3000);
}, OPENING_MS);

describe('the controls', () => {
  const controls = [
    ['/control/rush', { noLock: true }],
    ['/control/faults', { fault: 'kill', replica: 'replica-1' }],
  ] as const;

  it.runIf(process.platform === 'linux')('listen on loopback only', async () => {
    for (const { url } of [shop.front, ...shop.replicas]) {
      const port = Number(new URL(url).port).toString(16).toUpperCase().padStart(4, '0');
      // A read of this file can skip a line while other sockets come and go.
      await until(() =>
        readFileSync('/proc/net/tcp', 'utf8').includes(`0100007F:${port} 00000000:0000 0A`),
      );
    }
  });

  it.each([
    { 'sec-fetch-site': 'cross-site' },
    { 'sec-fetch-site': 'same-site' },
    { origin: 'https://other.example' },
    { host: 'other.example', 'sec-fetch-site': 'same-origin' },
  ])('refuse a request with %j', async (headers) => {
    for (const [path, body] of controls) {
      expect((await shop.front.call('POST', path, body, headers)).status).toBe(403);
    }
  });

  it('are not routes of a replica', async () => {
    for (const [path, body] of controls) {
      expect((await shop.one.call('POST', path, body)).status).toBe(404);
    }
  });

  it('refuse a rush past its limits, and a replica that is not there', async () => {
    const { call } = shop.front;
    expect((await call('POST', '/control/rush', { users: 1e9 })).status).toBe(400);
    expect((await call('POST', '/control/faults', { fault: 'kill', replica: '1' })).status).toBe(
      409,
    );
  });
});

describe.skipIf(!chromiumPath && process.env.CI !== 'true')(
  'the page',
  { timeout: 180_000 },
  () => {
    let page: Page;
    const complaints: string[] = [];
    const shows = (selector: string, text: string | RegExp) =>
      page.locator(selector, { hasText: text }).first().waitFor();
    const click = (name: string) => page.getByRole('button', { name }).first().click();

    beforeAll(async () => {
      page = await (await startBrowser()).newPage();
      page.setDefaultTimeout(60_000);
      page.on('pageerror', (error) => complaints.push(error.message));
      page.on('request', (request) => {
        const url = request.url();
        if (!url.startsWith(shop.front.url) && !url.startsWith('data:')) complaints.push(url);
      });
    });
    afterAll(() => expect(complaints, 'script errors and outside assets').toEqual([]));

    async function startRush(fields: Record<string, string>, locks: boolean) {
      await page.goto(shop.front.url);
      await shows('#replicas .pill', 'up');
      for (const [label, value] of Object.entries(fields)) await page.getByLabel(label).fill(value);
      await page.getByLabel('Locks on').setChecked(locks);
      const [started] = await Promise.all([
        page.waitForResponse('**/control/rush'),
        click('Start the rush'),
      ]);
      return started.json();
    }

    /** The page only samples the shop, so a paused browser can miss what does not last. */
    async function repeatUntilSeen(sights: Promise<void>[], cause: () => Promise<void>) {
      const seen = watched(Promise.all(sights));
      for (let round = 0; round < 3 && !seen.isSettled; round++) await cause();
      await seen;
    }

    it("buys and pays, and keeps users' text as text", async () => {
      const markup = '<img src=x><b>bold</b>';
      await shop.front.sell({ title: markup, stock: 5 });
      await page.goto(shop.front.url);
      await shows('#title', markup);

      await page.getByLabel('Your name').fill(markup);
      await click('Buy');
      await shows('#receipt', `${markup} has an order`);
      await shows('#stockLeft', /^4$/);
      await click('Pay');
      await shows('#receipt', `${markup} has paid`);
      await click('Buy');
      await shows('#receipt', 'ordered this voucher already');
      expect(await page.locator('img').count()).toBe(0);
    });

    it('shows holders and waits during a rush, and then a clean audit', async () => {
      const sights = [
        shows('#holders tr', /stock:\d+:\d+replica-\dStockService/),
        shows('#peak', /peak \d{3,} ms/),
      ];
      await repeatUntilSeen(sights, async () => {
        const { id } = await startRush({ Users: '80', Vouchers: '60', 'Work (ms)': '300' }, true);
        const outcome = async () => (await shop.front.get(`/control/sales/${id}`)).rush.outcome;
        expect(await until(outcome, { timeout: 60_000, interval: 250 })).toMatchObject({
          problems: [],
        });
      });
      await shows('#verdict', 'Audit passed');

      await shows('#orders', /^60$/);
      await shows('#duplicateOrders', /^0$/);
      await shows('#replicas output', /^[1-9]/);
    });

    it('shows the duplicates and the oversale of a rush without locks', async () => {
      await startRush({ Users: '40', Vouchers: '20' }, false);
      await shows('#verdict', 'Audit failed');
      await shows('#duplicateOrders', /^[1-9]/);
      await shows('#oversold', /^[1-9]/);
    });

    it('kills a replica, and shows it come back', async () => {
      await repeatUntilSeen([shows('#replicas .pill', 'down')], async () => {
        await page.goto(shop.front.url);
        await click('Kill');
        await shows('#rush-note', 'replica-1 is back');
      });
      expect(() => process.kill(shop.one.pid, 0)).toThrow('ESRCH');
    });

    it('serves the OpenAPI page', async () => {
      await page.goto(`${shop.front.url}/docs`);
      await shows('.opblock-summary', 'Order a voucher');
    });
  },
);
