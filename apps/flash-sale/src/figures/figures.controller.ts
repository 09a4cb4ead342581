import { Controller, Get, Param } from '@nestjs/common';
import { ApiOkResponse, ApiOperation } from '@nestjs/swagger';
import { ApiRefusals } from '../infra/refusal.js';
import { VoucherId } from '../vouchers/voucher.js';
import { VouchersService } from '../vouchers/vouchers.service.js';
import { Figures, FiguresService } from './figures.service.js';

@Controller('vouchers/:id/figures')
export class FiguresController {
  constructor(
    private readonly vouchers: VouchersService,
    private readonly figures: FiguresService,
  ) {}

  @Get()
  @ApiOperation({ summary: 'Count the buyers, and the orders that each replica took' })
  @ApiOkResponse({ standardSchema: Figures })
  @ApiRefusals('NO_SUCH_VOUCHER')
  async get(@Param('id', { schema: VoucherId }) id: number): Promise<Figures> {
    const voucher = await this.vouchers.get(id);
    return this.figures.read(voucher.id);
  }
}
